"""A driver that retries, finds a restarted server again and fails with `GraphError`."""

import functools
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from cypher.errors import GraphError

if TYPE_CHECKING:
    import neo4j

T = TypeVar("T")
Rows = list[list[Any]]
_RECONNECTS = 2
_RETRY_SECONDS = 3


@dataclass(frozen=True)
class Address:
    uri: str
    user: str
    password: str | None = field(repr=False)
    database: str | None = None


@functools.cache
def query_text(name: str) -> str:
    return (Path(__file__).with_name("queries") / f"{name}.cypher").read_text()


class Connection:
    """Runs the queries in `cypher/queries` by name. Threads may share it."""

    def __init__(self, locate: Callable[[], Address]) -> None:
        self._locate = locate
        self._lock = threading.Lock()
        self._opened: tuple[neo4j.Driver, Address] | None = None

    def read(self, name: str, /, **parameters: Any) -> Rows:
        return self.transact(lambda transaction: transaction.run(query_text(name), parameters).values())

    def write(self, name: str, /, **parameters: Any) -> Rows:
        return self.transact(
            lambda transaction: transaction.run(query_text(name), parameters).values(), write=True
        )

    def transact(self, work: Callable[["neo4j.ManagedTransaction"], T], *, write: bool = False) -> T:
        """Run `work` in one transaction, again from its start if the server goes away."""
        from neo4j.exceptions import ServiceUnavailable, SessionExpired

        reconnects = 0
        while True:
            with self.session(write=write) as session:
                try:
                    return session.execute_write(work) if write else session.execute_read(work)
                except (ServiceUnavailable, SessionExpired):
                    reconnects += 1
                    if reconnects > _RECONNECTS:
                        raise
            self.close()

    @contextmanager
    def session(self, *, write: bool = False) -> Iterator["neo4j.Session"]:
        import neo4j

        try:
            driver, address = self._open()
            with driver.session(
                database=address.database,
                default_access_mode=neo4j.WRITE_ACCESS if write else neo4j.READ_ACCESS,
                # In a cluster, a read then sees this connection's earlier writes.
                bookmark_manager=driver.execute_query_bookmark_manager,
            ) as session:
                yield session
        except neo4j.exceptions.AuthError as error:
            raise GraphError(
                "Neo4j refused the user name or password. For --uri, set NEO4J_USERNAME and NEO4J_PASSWORD."
            ) from error
        except neo4j.exceptions.Neo4jError as error:
            raise GraphError(f"Neo4j: {error.message}") from error
        except neo4j.exceptions.DriverError as error:
            raise GraphError(f"Could not reach Neo4j: {error}") from error

    def close(self) -> None:
        with self._lock:
            if self._opened:
                self._opened[0].close()
            self._opened = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> tuple["neo4j.Driver", Address]:
        import neo4j

        with self._lock:
            if self._opened is None:
                # Without a handler, the driver prints each retry.
                logging.getLogger("neo4j").addHandler(logging.NullHandler())
                address = self._locate()
                driver = neo4j.GraphDatabase.driver(
                    address.uri,
                    auth=None if address.password is None else (address.user, address.password),
                    telemetry_disabled=True,
                    notifications_min_severity="OFF",
                    max_transaction_retry_time=_RETRY_SECONDS,
                )
                self._opened = driver, address
            return self._opened
