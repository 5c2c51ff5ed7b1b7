"""Published files: taken from `PIPELINE_DATA` where they are there, and otherwise downloaded once."""

import logging
import shutil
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
        from filelock import FileLock

        pooch.get_logger().setLevel(logging.ERROR)
        target = home() / "downloads" / self.folder / self.name
        partial = target.with_name(f".{self.name}.partial")
        with FileLock(partial.with_suffix(".lock")):
            if target.is_file():
                return target
            log.info("Downloading %s", self.url)
            # What a killed download left.
            shutil.rmtree(partial, ignore_errors=True)
            try:
                whole = pooch.retrieve(
                    self.url, self.sha256, self.name, partial, progressbar=sys.stderr.isatty()
                )
                return Path(whole).replace(target)
            except (OSError, ValueError) as error:
                cause = "its checksum is wrong" if "SHA256" in str(error) else str(error)
                raise PipelineError(
                    f"Could not download {self.url}: {cause}. Try again, or put the file at {target}."
                ) from error
            finally:
                shutil.rmtree(partial, ignore_errors=True)


def find_local(folder: str, *names: str) -> Path | None:
    """The first of `names` that is in `PIPELINE_DATA`, or else among the downloads."""
    roots = filter(None, (data_folder(), home() / "downloads"))
    return next((path for root in roots for name in names if (path := root / folder / name).is_file()), None)
