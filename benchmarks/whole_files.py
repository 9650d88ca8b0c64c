"""Remake the comment sets as real indices hold code: in whole files, and with comments left in.

    python -m benchmarks.whole_files DATASETS OUTPUT [--debs DIR]

`SET-files` has a document for each source file. `SET-commented` has the set's own functions, with their comments.
Both keep the set's queries and splits, and cut out the doc comments that serve as queries. `SET-bare-files` cuts
out every comment. In `go-reverse-files` a document is all the comments of a file.
`SET-tested-files` searches `SET-files` with test functions.
Needs Debian 12's `apt-get` and `dpkg-deb`.
"""

import argparse
import hashlib
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path

import orjson

from benchmarks.corpora import COMMENT_SETS, Corpus
from qidf.judgments.comments import LARGEST_SOURCE, summary_of, unmarked_lines
from qidf.judgments.outline import outline
from qidf.judgments.writing import write_qrels

SUFFIXES = {"go": ".go", "java": ".java", "python": ".py", "ruby": ".rb", "php": ".php"}
SPLITS = ("dev", "test")
TEST = re.compile(r"/(tests?|testdata|spec|idle_test)/|/test_[^/]*$|_(test|spec)\.\w+$|/conftest\.py$", re.I)


def words(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def packages(listing, folder):
    """The .deb of each package in a PACKAGES.txt. The archive drops old versions, so any version will do."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in (line.partition("_")[0] for line in listing.read_text().split()):
        if not any(folder.glob(f"{name}_*.deb")):
            subprocess.run(["apt-get", "download", name], cwd=folder, check=True)
        yield max(folder.glob(f"{name}_*.deb"))


def unpacked(deb, suffix):
    """The path and the bytes of each source file in a package."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["dpkg-deb", "--extract", deb, scratch], check=True)
        for file in sorted(Path(scratch).rglob("*")):
            if file.is_symlink() or not file.is_file():
                continue
            if file.name == "src.zip":
                with zipfile.ZipFile(file) as archive:
                    names = sorted(name for name in archive.namelist() if name.endswith(suffix))
                    yield from ((name, archive.read(name)) for name in names)
            elif file.suffix == suffix:
                yield file.relative_to(scratch).as_posix(), file.read_bytes()


def sources(debs, suffix, tests):
    """The source files. Each test file goes into `tests`, under the path of the file that it is named after."""
    seen = set()
    for deb in debs:
        for name, source in unpacked(deb, suffix):
            if (subject := re.sub(r"_test(?=\.go$)|tests/test_(?=\w+\.py$)", "", name)) != name:
                tests[subject] = source
            digest = hashlib.sha256(source).digest()
            if source.strip() and len(source) <= LARGEST_SOURCE and not TEST.search(f"/{name}") and digest not in seen:
                seen.add(digest)
                yield digest.hex()[:12], name, outline(source, suffix)


class Remade:
    """A BEIR folder being written, with the queries of an original set."""

    def __init__(self, original, folder):
        self.original, self.folder, self.documents = original, folder, 0
        #: For each of the original's documents, the new ones that stand for it.
        self.holders = defaultdict(set)
        (folder / "qrels").mkdir(parents=True, exist_ok=True)
        self._corpus = (folder / "corpus.jsonl").open("wb")

    def add(self, key, text, path):
        self.documents += 1
        self._corpus.write(orjson.dumps({"_id": key, "title": "", "text": text, "metadata": {"path": path}}) + b"\n")

    def finish(self):
        self._corpus.close()
        rows, counts = [], []
        for split in SPLITS:
            texts, grades = self.original.judged(split)
            qrels = {
                query: dict.fromkeys(sorted(holders), 1)
                for query, (document,) in grades.items()
                if (holders := self.holders.get(document))
            }
            write_qrels(self.folder / "qrels" / f"{split}.tsv", qrels)
            rows += [orjson.dumps({"_id": query, "text": texts[query]}) + b"\n" for query in qrels]
            counts.append(f"{len(qrels):,} of {len(grades):,} {split} queries")
        (self.folder / "queries.jsonl").write_bytes(b"".join(rows))
        print(f"{self.folder.name}: {self.documents:,} documents, {', '.join(counts)}", flush=True)


def asked_by_tests(files, folder, tests, ids, suffix):
    """A test function as the query for the file that it tests: the nearest thing here to a bug report."""
    (folder / "qrels").mkdir(parents=True, exist_ok=True)
    shutil.copy(files / "corpus.jsonl", folder)
    rows, qrels = [], {split: {} for split in SPLITS}
    for number, subject in enumerate(sorted(tests.keys() & ids.keys())):
        parsed = outline(tests[subject], suffix)
        texts = (parsed.text(definition.span) for definition in parsed.definitions)
        for at, text in enumerate([text for text in texts if 200 < len(text) < 3000][:2]):
            rows.append(orjson.dumps({"_id": f"t{number}-{at}", "text": text}) + b"\n")
            qrels[SPLITS[number % 2]][f"t{number}-{at}"] = {ids[subject]: 1}
    (folder / "queries.jsonl").write_bytes(b"".join(rows))
    for split, grades in qrels.items():
        write_qrels(folder / "qrels" / f"{split}.tsv", grades)
    print(f"{folder.name}: {len(rows):,} queries", flush=True)


def remake(language, datasets, output, debs):
    original = Corpus(datasets / language)
    by_code = defaultdict(list)
    for key, code in original.documents().items():
        by_code[words(code)].append(key)
    asked = {}
    for split in SPLITS:
        texts, grades = original.judged(split)
        asked |= {document: words(texts[query]) for query, (document,) in grades.items()}
    query_words = set(asked.values())

    files = Remade(original, output / f"{language}-files")
    functions = Remade(original, output / f"{language}-commented")
    bare = Remade(original, output / f"{language}-bare-files")
    bare.holders = files.holders
    # go-reverse swaps the queries and the documents of go, under the same ids.
    reversed_set = f"{language}-reverse"
    comments = None
    if reversed_set in COMMENT_SETS:
        comments = Remade(Corpus(datasets / reversed_set), output / f"{reversed_set}-files")
        comments.holders = files.holders

    listed = packages(original.folder / "PACKAGES.txt", debs / language)
    tests, ids = {}, {}
    for file_id, path, parsed in sources(listed, SUFFIXES[language], tests):
        ids[path] = file_id
        found, cuts = [], set()
        for definition in parsed.definitions:
            comment = parsed.text(definition.comment) if definition.comment else ""
            # An overload may repeat a query's comment, and would give the file away just as well.
            if comment and words(summary_of(comment)) in query_words:
                cuts.add(definition.comment)
            for key in by_code.get(words(parsed.code(definition.span)), ()):
                if key not in asked:
                    found.append((key, definition))
                elif comment and asked[key] in words(comment):
                    found.append((key, definition))
                    cuts.add(definition.comment)
                    files.holders[key].add(file_id)
        cuts = sorted(cuts)
        files.add(file_id, parsed.text((0, len(parsed.source)), cuts), path)
        bare.add(file_id, parsed.code((0, len(parsed.source))), path)
        for key, definition in found:
            if key not in functions.holders:
                functions.holders[key].add(key)
                start, end = min(definition.span, definition.comment or definition.span)[0], definition.span[1]
                inside = [cut for cut in cuts if start <= cut[0] < end]
                functions.add(key, parsed.text((start, end), inside).strip(), path)
        if comments and parsed.comments:
            lines = (line for span in parsed.comments for line in unmarked_lines(parsed.text(span)))
            comments.add(file_id, "\n".join(lines), path)
    for remade in filter(None, (files, bare, functions, comments)):
        remade.finish()
    if language in ("go", "python"):
        asked_by_tests(files.folder, output / f"{language}-tested-files", tests, ids, SUFFIXES[language])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", type=Path, help="the folder that holds the sets")
    parser.add_argument("output", type=Path, help="the folder to write the new sets into")
    parser.add_argument("--debs", type=Path, help="keep the packages in DEBS/LANGUAGE, and use those already there")
    parser.add_argument("--languages", nargs="+", choices=SUFFIXES, default=list(SUFFIXES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for language in options.languages:
            remake(language, options.datasets, options.output, options.debs or Path(scratch))


if __name__ == "__main__":
    main()
