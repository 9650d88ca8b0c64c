import pytest

from qidf.cluster.locations import Location, LocationFields
from qidf.cluster.target import Index, Target
from qidf.errors import QidfError

TEXT = {"type": "text", "fields": {"keyword": {"type": "keyword"}}}
KEYWORD, LONG = {"type": "keyword"}, {"type": "long"}


def mapping_of(source):
    """As dynamic mapping makes it."""
    kinds = {str: lambda _: TEXT, int: lambda _: LONG, dict: mapping_of}
    return {"properties": {key: kinds[type(value)](value) for key, value in source.items()}}


def detected(mappings, field="content", **named):
    return LocationFields.detect(Target(None, "code", [Index("code", {}, mappings)], field), **named)


@pytest.mark.parametrize(
    ("field", "source", "expected", "chunked"),
    [
        ("content", {"repo": "r", "path": "a/b.py", "start_line": 421}, ("r", "a/b.py", 421), True),
        ("content", {"repoName": "r", "filePath": "a/b.py", "fileName": "b.py"}, ("r", "a/b.py", None), False),
        ("content", {"file_path": "a/b.py", "source_id": "x", "split_idx_start": 0}, (None, "a/b.py", 1), True),
        ("content", {"file_path": "a/b.py", "split_id": 3, "split_idx_start": 900}, (None, "a/b.py", None), True),
        ("text", {"metadata": {"source": "a/b.py"}}, (None, "a/b.py", None), True),
        ("text", {"metadata": {"source": "a/b.py", "loc": {"lines": {"from": 7}}}}, (None, "a/b.py", 7), True),
        (
            "content",
            {"metadata": {"file_name": "b.py", "file_path": "a/b.py", "_node_content": "{}"}},
            (None, "a/b.py", None),
            True,
        ),
        ("content", {"repo_id": 12, "filename": "a/b.py", "commit_id": "c"}, ("12", "a/b.py", None), False),
        ("content", {"repo_id": 12, "commit_id": "c", "language": "Go"}, ("12", "a/b_c.go", None), False),
        (
            "blob.content",
            {"project_id": 5, "blob": {"content": "", "path": "a/b.py", "file_name": "b.py", "rid": "5"}},
            ("5", "a/b.py", None),
            False,
        ),
        ("source", {}, (None, None, None), False),
    ],
)
def test_the_usual_applications_fields_are_found(field, source, expected, chunked):
    fields = detected(mapping_of(source if "." in field else source | {field: ""}), field)
    assert fields.of({"_id": "c_a/b_c.go", "_source": source}) == Location(*expected)
    assert fields.chunked == chunked


def test_a_named_field_wins_and_a_wrong_name_lists_the_fields():
    mappings = mapping_of({"content": "", "path": "", "where": "", "at": 1})
    fields = detected(mappings, path_field="where.keyword", line_field="at")
    assert fields.of({"_source": {"path": "x", "where": "y", "at": 3}}) == (None, "y", 3)
    with pytest.raises(QidfError, match=r"No field `were` in `code`.*`where`"):
        detected(mappings, repo_field="were")


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (None, None),
        ({"term": {"repo.keyword": "a"}}, ["a"]),
        ({"match_phrase": {"repo": "a"}}, None),
        ({"term": {"repo.keyword": {"value": "a", "case_insensitive": True}}}, None),
        ([{"terms": {"repo.keyword": ["a", "b"]}}, {"match": {"repo.keyword": {"query": "b"}}}], ["b"]),
        ({"terms": {"repo.keyword": {"index": "lists", "id": "1", "path": "repos"}}}, None),
        ({"bool": {"should": [{"term": {"repo.keyword": name}} for name in "ab"]}}, ["a", "b"]),
        ({"bool": {"should": [{"term": {"repo.keyword": "a"}}, {"term": {"path": "x"}}]}}, None),
        ({"bool": {"should": {"term": {"repo.keyword": "a"}}, "filter": {"term": {"path": "x"}}}}, None),
        ({"bool": {"must_not": {"term": {"repo.keyword": "a"}}}}, None),
    ],
)
def test_only_filters_that_are_sure_to_limit_the_repositories_count(filters, expected):
    assert detected(mapping_of({"content": "", "repo": ""})).repos_in(filters) == expected


def test_a_repositorys_filter_is_read_back():
    fields = detected({"properties": {"content": TEXT, "repo": KEYWORD}})
    assert fields.repos_in(fields.repo_filter("a/b")) == ["a/b"]
