"""The Python API. docs/python-api.md describes it."""

from qidf.cluster.connection import Connection
from qidf.errors import ClusterError, QidfError, UnreachableError
from qidf.install.inspection import Status, status
from qidf.install.operations import install_similarity, rollback
from qidf.install.plan import Plan
from qidf.recommend.recommendation import recommend_q
from qidf.recommend.result import Recommendation

__all__ = ["ClusterError", "Connection", "Plan", "QidfError", "Recommendation", "Status", "UnreachableError", "install_similarity", "recommend_q", "rollback", "status"]
