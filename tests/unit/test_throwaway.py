import platform

import pytest

from qidf import QidfError
from qidf.throwaway import node


def test_windows_without_docker_is_refused_before_anything_is_downloaded(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    monkeypatch.setattr(node, "environment", lambda *_: pytest.fail("It began to install."))
    with pytest.raises(QidfError, match=r"Docker Desktop.*WSL"), node.launch("3.5.0", {}):
        pass
