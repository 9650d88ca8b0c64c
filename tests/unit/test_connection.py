import pytest

from qidf import Connection, QidfError
from qidf.cluster.engine import Engine
from qidf.cluster.request import path


def resolved(environment, **given):
    return Connection(**given).with_environment(environment)


def test_options_win_over_qidf_variables_which_win_over_the_engines():
    environment = {"QIDF_URL": "http://b:1", "ELASTICSEARCH_URL": "http://c:1"}
    assert resolved(environment, url="http://a:1").url == "http://a:1"
    assert resolved(environment).url == "http://b:1"
    assert resolved({"OPENSEARCH_URL": "http://d:1"}).url == "http://d:1"
    assert resolved({}).url == "http://localhost:9200"


def test_an_engines_credentials_go_only_to_the_host_that_its_variables_name():
    environment = {"ES_URL": "https://elastic:9200", "ES_API_KEY": "key"}
    assert resolved(environment).api_key == "key"
    assert resolved(environment, url="https://elastic:9200/prefix").api_key == "key"
    assert resolved(environment, url="https://other:9200").api_key is None


def test_elastic_password_alone_signs_in_as_the_built_in_user():
    connection = resolved({"ELASTIC_PASSWORD": "secret"}, url="https://a:1")
    assert (connection.username, connection.password) == ("elastic", "secret")


def test_credentials_that_were_given_are_not_mixed_with_the_environments():
    assert resolved({"QIDF_API_KEY": "key"}, username="me", password="secret").api_key is None


def test_two_engines_in_the_environment_need_a_choice():
    with pytest.raises(QidfError, match="Give the cluster's URL to choose"):
        resolved({"ES_URL": "http://a:1", "OPENSEARCH_URL": "http://b:1"})


def test_a_connection_shows_no_secret():
    assert "hunter2" not in repr(Connection("http://u:hunter2@a", api_key="hunter2", bearer_token="hunter2"))


def test_a_name_cannot_leave_its_place_in_a_path():
    assert path("a/../_all?x#", "_close") == "/a%2F..%2F_all%3Fx%23/_close"


@pytest.mark.parametrize(
    ("version", "name", "reopens", "switch"),
    [
        ({"number": "7.10.2"}, "Elasticsearch 7.10", False, None),
        ({"number": "8.11.4"}, "Elasticsearch 8.11", False, None),
        ({"number": "8.12.0"}, "Elasticsearch 8.12", True, None),
        ({"number": "9.1.0"}, "Elasticsearch 9.1", True, None),
        ({"number": "1.3.9", "distribution": "opensearch"}, "OpenSearch 1.3", False, None),
        ({"number": "2.13.0", "distribution": "opensearch"}, "OpenSearch 2.13", False, "enabled"),
        ({"number": "3.5.0-SNAPSHOT", "distribution": "opensearch"}, "OpenSearch 3.5", False, "mode"),
        (
            {"number": "7.10.2", "distribution": "opensearch", "lucene_version": "9.12.1"},
            "OpenSearch 2.18",
            False,
            "mode",
        ),
    ],
)
def test_the_engine_is_detected_from_its_banner(version, name, reopens, switch):
    engine = Engine.from_banner({"version": version})
    assert (str(engine), engine.reopens) == (name, reopens)
    assert [key.rpartition(".")[2] for key in engine.serial_search_settings] == ([switch] if switch else [])


@pytest.mark.parametrize("banner", [{"version": {"number": "6.8.0"}}, {"hello": "world"}, {"version": "3"}])
def test_other_servers_are_refused(banner):
    with pytest.raises(QidfError):
        Engine.from_banner(banner)
