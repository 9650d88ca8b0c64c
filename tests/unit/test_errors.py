import pickle

import pytest
from click.testing import CliRunner

from qidf import ClusterError, QidfError, Searcher, recommend_q
from qidf.cli import qidf
from qidf.errors import without_passwords
from qidf.throwaway.node import free_port


@pytest.mark.parametrize(
    ("written", "in_python"),
    [
        ("Choose another --field.", "Choose another `field=`."),
        ("Raise --max-terms: it is low (or lower --from).", "Raise `max_terms=`: it is low (or lower `start=`)."),
        ("Use --via in-place, or --allow open-searches.", 'Use `via="in-place"`, or `allow=["open-searches"]`.'),
        ("Check --url and --ca-cert.", "Check the cluster's URL and `Connection(ca_cert=)`."),
        ("No hit for `git --amend` or i--j. Run `qidf status a --check`.",) * 2,
    ],
)
def test_python_callers_read_arguments_in_place_of_flags(written, in_python):
    assert str(QidfError(written)) == in_python


def test_the_command_line_names_flags_and_python_does_not():
    url = f"http://127.0.0.1:{free_port()}"
    assert "Add --username" in CliRunner().invoke(qidf, ["status", "a", "--url", url, "--password", "p"]).output
    assert str(QidfError("Add --username.")) == "Add `Connection(username=)`."


def test_an_error_survives_the_trip_from_a_worker_process():
    error = pickle.loads(pickle.dumps(ClusterError("Check --field.", 429, "busy")))
    assert (str(error), error.status, error.kind) == ("Check `field=`.", 429, "busy")


@pytest.mark.parametrize("typed", ["https://me:hunter2@a:9200", "http://me:x@/hunter2@a/code", "me:hunter2@a:9200"])
def test_a_url_typed_in_the_wrong_place_is_neither_shown_nor_sent(typed):
    closed = f"http://127.0.0.1:{free_port()}"
    for arguments in (
        ["status", typed],
        ["recommend-q", typed],
        ["rollback", typed],
        ["search", typed, "word"],
        ["status", "code", typed],
        ["recommend-q", "code", "--queries", typed],
        ["recommend-q", "code", "--q", typed],
        [typed],
    ):
        done = CliRunner().invoke(qidf, arguments, env={"QIDF_URL": closed})
        assert done.exit_code and "hunter2" not in done.output and "Cannot reach" not in done.output, arguments
    for call in (lambda: recommend_q(closed, typed), lambda: Searcher(closed, typed).search("word")):
        with pytest.raises(QidfError, match="in place of the index") as caught:
            call()
        assert "hunter2" not in repr(caught.value)


def test_masking_leaves_other_text_alone():
    text = "Cannot reach http://a:9200/x or remote:code. Field `@timestamp`: mail me@example.com"
    assert without_passwords(text) == text
