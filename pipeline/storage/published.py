"""The source files of the built-in graphs."""

import shutil
from pathlib import Path

from pipeline.storage.downloads import QAGNN_DATA, HubFile, Published, find_local
from pipeline.storage.locations import data_folder, home

SAMPLE_FOLDER = Path(__file__).parents[1] / "datasets" / "sample"
DATED_FOLDER = SAMPLE_FOLDER.with_name("dated")
# A model-written property graph, in neo4j-admin's format.
BAKERY_FOLDER = SAMPLE_FOLDER.with_name("bakery")
ZOGRASCOPE = (
    "https://raw.githubusercontent.com/interact-erc/ZOGRASCOPE/b2f91718b1324fdf8c759131d0d7c47c0eb33373"
)
_ROG_SHARDS = (
    (
        "train-00000-of-00002-d810a36ed97bc2cc",
        "4d2d4520cffb87370fa7de408dc6730a1e8d90d0233e166117a377ca71b5f2e8",
    ),
    (
        "train-00001-of-00002-e53244e71082a392",
        "69fb1510e9990f8d0f62ab8f504ae3306130aec85c5f06fa772bce9d2db463a4",
    ),
    (
        "validation-00000-of-00001-6ee6adc5b154643a",
        "8355b852e5aae75197d4220031f88a6b7627dfd457383edf29c7f9b9a92a272d",
    ),
    (
        "test-00000-of-00002-9ee8d68f7d951e1f",
        "3e756abdcdf944e72fb7408ff670ff33d030c1a81413338478904e8b07c64235",
    ),
    (
        "test-00001-of-00002-773a7b8213e159f5",
        "0f7b81b759a0c0a7e675f567b7b378687c849d5aeb75cd50409de80b1c5b0a83",
    ),
)
PUBLISHED_GRAPHS: dict[str, list[Published]] = {
    "conceptnet": [
        Published(
            "conceptnet",
            "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz",
            "accd65fe94038584295574ddc26e1500c1919c8c4532bf771811cafd0948af7e",
            alternatives=("conceptnet-assertions-5.6.0.csv.gz", "conceptnet-en.csv.gz"),
        )
    ],
    "ddb": [
        Published("ddb", f"{QAGNN_DATA}/ddb/{name}", sha256)
        for name, sha256 in {
            "ddb_names.json": "6180b3c09defd09facafe5c2e6a4fbc3ee7be87a43e52721a4d06b55b6cf2681",
            "ddb_relas.json": "07458eb91a0eea6b90eb151da0ccd9643f8c3ae51d8517dcce57d2acc93abd4d",
            "ddb_to_umls_cui.txt": "dd324d1a847047d53f6e6042206db325d113981eed4ebc047da344953549d7af",
        }.items()
    ],
    "freebase": [
        HubFile(
            "freebase",
            f"data/{shard}.parquet",
            sha256,
            repository="rmanluo/RoG-webqsp",
            revision="c0632533135a06f8c5d536b420deec5fcb5c58f3",
        )
        for shard, sha256 in _ROG_SHARDS
    ],
    "pole": [
        Published(
            "zograscope",
            f"{ZOGRASCOPE}/graph/pole-data-importer.zip",
            "69b8fa902b14e2b86156e36c40d8ecbe004155cd1132f96fd6fb4a44d6e83a53",
        )
    ],
    "fb15k237": [
        Published(
            "fb15k237",
            "https://raw.githubusercontent.com/TimDettmers/ConvE/f3c0eb286025410fa5b4c04696c918264163d0ca"
            "/FB15k-237.tar.gz",
            "311df7930f842a02979eaa7a802484a6afe62303c07f915f1e6edbc30cbe05e8",
            alternatives=("train.txt", "train.txt.gz"),
        ),
        Published(
            "fb15k237",
            "https://raw.githubusercontent.com/yao8839836/kg-bert/0b8f625108efcb9b43603b6840f2548ff3d3c973"
            "/data/FB15k-237/entity2text.txt",
            "16beedcfad3d32696e8b0b98cfa0f5eeb144f5142225f227a64fd9ce37447da5",
            alternatives=("entity2text.txt.gz",),
        ),
    ],
}
# Graphs that ship in the package, as triples.
PACKAGED_GRAPHS = {"sample": SAMPLE_FOLDER / "graph.csv", "dated": DATED_FOLDER / "graph.csv"}
# The built-in graphs that are not read by a source of their own name.
SOURCE_OF = dict.fromkeys(PACKAGED_GRAPHS, "triples") | {"bakery": "csv", "pole": "csv"}


def local_files(source: str) -> list[Path] | None:
    """A built-in graph's files, if all are on this machine."""
    if source in PACKAGED_GRAPHS:
        return [PACKAGED_GRAPHS[source]]
    if source == "bakery":
        return sorted(BAKERY_FOLDER.glob("*.csv"))
    if source == "pole":
        folders = (root / "zograscope" / "graph" for root in (data_folder(), home() / "downloads") if root)
        return next(filter(None, (sorted(folder.glob("*.csv")) for folder in folders)), None)
    if source == "freebase" and (triples := find_local("freebase", "triples.tsv.gz")):
        return [triples]
    files = [path for published in PUBLISHED_GRAPHS[source] if (path := published.find())]
    return files if len(files) == len(PUBLISHED_GRAPHS[source]) else None


def published_files(source: str) -> list[Path]:
    """A built-in graph's files, downloaded if need be."""
    if source == "pole" and not local_files(source):
        draft = home() / "downloads" / "zograscope" / ".graph"
        shutil.unpack_archive(PUBLISHED_GRAPHS[source][0].fetch(), draft)
        draft.rename(draft.with_name("graph"))
    return local_files(source) or [published.fetch() for published in PUBLISHED_GRAPHS[source]]
