"""Writes the `dated` sample: `python benchmarks/write_dated_sample.py pipeline/datasets/dated`."""

import csv
import json
import random
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

SHIPS = {"train": 44, "dev": 8, "test": 16}
_MOODS = ["Amber", "Brisk", "Silent", "Northern", "Crimson", "Patient", "Golden", "Restless", "Misty"]
_BIRDS = ["Heron", "Petrel", "Gannet", "Curlew", "Osprey", "Plover", "Fulmar", "Skua"]
_PLACES = ["Varnholm", "Oskerby", "Tellwick", "Drumsay", "Kestmouth", "Yarrowdale", "Pellinor", "Quenby"]
_OWNERS = [
    "Ardent",
    "Bellwether",
    "Corvane",
    "Dunlin",
    "Eastmarch",
    "Farrow",
    "Greywater",
    "Halyard",
    "Ironbound",
]
_DUTIES = ["ferry", "trawler", "lightship", "freighter", "museum", "tug", "dredger", "tanker"]

# For each kind of question, the templates of train, of dev and of test.
TEMPLATES = {
    "now": (
        ["Who owns the {ship} now?", "Who is the current owner of the {ship}?"],
        ["Which company owns the {ship} today?"],
        ["Who presently owns the {ship}?", "Who owns the {ship} these days?"],
    ),
    "first": (
        ["Who first owned the {ship}?", "Who was the first owner of the {ship}?"],
        ["Who was the original owner of the {ship}?"],
        [
            "Which company was the earliest owner of the {ship}?",
            "Who owned the {ship} at the very beginning?",
        ],
    ),
    "last": (
        ["What was the last duty of the {ship}?", "What did the {ship} last serve as?"],
        ["What was the latest duty of the {ship}?"],
        ["What has the {ship} most recently served as?", "What did the {ship} end up serving as?"],
    ),
    "year": (
        ["Who owned the {ship} in {year}?", "In {year}, who was the owner of the {ship}?"],
        ["Which company owned the {ship} during {year}?"],
        ["Whose property was the {ship} as of {year}?", "Back in {year}, which firm had the {ship}?"],
    ),
    "before": (
        [
            "What did the {ship} serve as before it was a {duty}?",
            "What was the duty of the {ship} before {duty}?",
        ],
        ["What was the {ship} used as before it became a {duty}?"],
        ["What did the {ship} do prior to being a {duty}?", "Which duty of the {ship} preceded {duty}?"],
    ),
    "after": (
        ["Who owned the {ship} after {owner}?", "After {owner}, who was the owner of the {ship}?"],
        ["Who was the next owner of the {ship} after {owner}?"],
        [
            "Which company owned the {ship} following {owner}?",
            "Who succeeded {owner} as owner of the {ship}?",
        ],
    ),
    "all": (
        ["Who has owned the {ship}?", "Who are all the owners of the {ship}?"],
        ["Which companies have owned the {ship}?"],
        ["List every owner of the {ship}."],
    ),
    "built": (
        ["Where was the {ship} built?", "In which town was the {ship} built?"],
        ["Which place built the {ship}?"],
        ["Where was the {ship} constructed?"],
    ),
}


def history(
    rng: random.Random, ship: str, kind: str, names: list[str]
) -> tuple[list[tuple[str, str, str]], list[int]]:
    """The triples of one spell after another, in random order, and each spell's first year."""
    years = [rng.randint(1920, 1950)]
    for _ in names[1:]:
        years.append(years[-1] + rng.randint(4, 18))
    dates = [f"{year}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}" for year in years]
    triples = []
    for name, start, end in zip(names, dates, [*dates[1:], None], strict=True):
        spell = f"{kind} {rng.getrandbits(24):06x}"
        value = "owner" if kind == "ownership" else "duty"
        triples += [(ship, kind, spell), (spell, value, name), (spell, "from", start)]
        triples += [(spell, "to", end)] if end else []
    rng.shuffle(triples)
    return triples, years


def ship_data(rng: random.Random, ship: str, split: int) -> tuple[list[tuple[str, str, str]], Iterator[dict]]:
    owners = [f"{name} Shipping" for name in rng.sample(_OWNERS, rng.randint(3, 5))]
    duties, place = rng.sample(_DUTIES, rng.randint(3, 5)), rng.choice(_PLACES)
    owned, years = history(rng, ship, "ownership", owners)
    served, _ = history(rng, ship, "service", duties)
    sale, change, spell = (
        rng.randrange(1, len(owners)),
        rng.randrange(1, len(duties)),
        rng.randrange(len(owners)),
    )
    slots = {"ship": ship, "year": years[spell] + 2, "duty": duties[change], "owner": owners[sale - 1]}
    answers = {
        "now": owners[-1:],
        "first": owners[:1],
        "last": duties[-1:],
        "year": [owners[spell]],
        "before": [duties[change - 1]],
        "after": [owners[sale]],
        "all": owners,
        "built": [place],
    }
    questions = (
        {"question": rng.choice(TEMPLATES[kind][split]).format(**slots), "topic": ship, "answers": names}
        for kind, names in answers.items()
    )
    return [(ship, "built_in", place), (ship, "home_port", rng.choice(_PLACES)), *owned, *served], questions


def main(folder: Path) -> None:
    rng = random.Random(0)
    ships = iter(rng.sample([" ".join(pair) for pair in product(_MOODS, _BIRDS)], sum(SHIPS.values())))
    triples = [("source", "relation", "target")]
    for place, (split, count) in enumerate(SHIPS.items()):
        with (folder / f"{split}.jsonl").open("w") as file:
            for _ in range(count):
                found, questions = ship_data(rng, next(ships), place)
                triples += found
                file.writelines(json.dumps(question) + "\n" for question in questions)
    with (folder / "graph.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(triples)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
