"""Published files: taken from `PIPELINE_DATA` where they are there, and otherwise downloaded once."""

import logging
import sys
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.locations import data_folder, home

log = logging.getLogger(__name__)
QAGNN_DATA = (
    "https://raw.githubusercontent.com/michiyasunaga/qagnn/53eb88998e3365b19239a77ba4038042ca0a449a/data"
)


@dataclass(frozen=True)
class Published:
    folder: str
    url: str
    # None where the publisher gives no checksum.
    sha256: str | None
    # Files that are accepted in its place.
    alternatives: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def find(self) -> Path | None:
        return find_local(self.folder, self.name, *self.alternatives)

    def fetch(self) -> Path:
        return self.find() or self._download()

    def _download(self) -> Path:
        import pooch

        pooch.get_logger().setLevel(logging.ERROR)
        folder = home() / "downloads" / self.folder
        log.info("Downloading %s", self.url)
        try:
            # pooch moves the file into place only when it is whole and its checksum matches.
            return Path(
                pooch.retrieve(self.url, self.sha256, self.name, folder, progressbar=sys.stderr.isatty())
            )
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if "SHA256" in str(error) else str(error)
            raise PipelineError(
                f"Could not download {self.url}: {cause}. Try again, or put the file at {folder / self.name}."
            ) from error


def find_local(folder: str, *names: str) -> Path | None:
    """The first of `names` that is in `PIPELINE_DATA`, or else among the downloads."""
    roots = filter(None, (data_folder(), home() / "downloads"))
    return next((path for root in roots for name in names if (path := root / folder / name).is_file()), None)
