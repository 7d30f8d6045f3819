"""Keeps up with what is to be served: an output's newest result, its erasures, and any catalogue."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nearkin.app.serving.answers import Answers
from nearkin.app.serving.erasures import Erasures
from nearkin.app.serving.feed import Feed, FeedError, HeldCatalogue, require_half
from nearkin.app.serving.friend_answers import FriendAnswers
from nearkin.app.serving.items.item_answers import ItemAnswers
from nearkin.app.serving.split_answers import SplitAnswers
from nearkin.errors import InputError, NearkinError
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.storage import Location


class Served(NamedTuple):
    """All that answers are made from. It is replaced whole."""

    answers: Answers
    """The ``published`` ones, with the catalogue."""
    erasures: Erasures
    published: Answers
    catalogue: HeldCatalogue | None = None
    is_outdated: bool = False
    """Whether the result came after the last catalogue that could be taken, so that the run's own rules are newer."""


class Source:
    """``keep`` is given each result and catalogue that is loaded, and returns the copy to hold."""

    def __init__(
        self,
        folder: Location,
        day: str | None = None,
        signals: Sequence[str] = (),
        catalogue: str | None = None,
        keep: Callable[[Any], Any] = lambda loaded: loaded,
    ) -> None:
        self.folder, self._day, self._signals, self._keep = folder, day, tuple(signals), keep
        self._feed = None if catalogue is None else Feed(catalogue)
        self.feed_error: FeedError | None = None
        """Why the catalogue as it is now wasn't taken."""
        erasures, published = Erasures(Output(folder).erased).noted(), self._load(Result.open(folder, day))
        if self._feed and isinstance(published, FriendAnswers):
            raise InputError(f"{folder} holds friend recommendations, which have no use for a catalogue.")
        self.served = self._with_feed(Served(published, erasures, published), is_new=True)

    def refresh(self) -> bool:
        """Whether anything changed. On an error the old result stays, less erased users, or the old catalogue."""
        before = served = self.served
        try:
            result = Result.open(self.folder, self._day)
            if not served.published.is_of(result):
                erasures, published = served.erasures.noted(), self._load(result)
                answers = (
                    published.with_catalogue(served.catalogue, is_outdated=True) if served.catalogue else published
                )
                served = Served(answers, erasures, published, served.catalogue, is_outdated=True)
            elif served.erasures.is_unreadable:
                served = served._replace(erasures=served.erasures.noted())
        except Exception:
            self.served = served = served._replace(erasures=served.erasures.read())
            raise
        finally:
            self.served = self._with_feed(served, is_new=served.published is not before.published)
        if self.feed_error:
            raise self.feed_error.with_traceback(None)
        return self.served.answers is not before.answers

    def _with_feed(self, served: Served, *, is_new: bool) -> Served:
        """A new result may read the same file in another way, or judge it otherwise."""
        if self._feed is None:
            return served
        published = served.published
        try:
            catalogue = self._feed.read_if_changed(published.settings, published.sold(), anyway=is_new)
            if catalogue is None:
                return served
            if served.catalogue and not served.is_outdated:
                require_half(len(catalogue.ids()), len(served.catalogue.ids()), "has {} items, and the last one had {}")
            answers = published.with_catalogue(catalogue := self._keep(catalogue))
        except Exception as error:
            # Whatever a feed sets off, results and erasures must still be followed.
            cause = str(error) if isinstance(error, NearkinError | OSError) else repr(error)
            self.feed_error = FeedError(f"The catalogue {self._feed.path} is not taken. {cause}")
            return served
        self.feed_error = None
        return served._replace(answers=answers, catalogue=catalogue, is_outdated=False)

    def _load(self, result: Result) -> Answers:
        answers: Answers
        match kind := result.manifest.kind:
            case "item_recommendations":
                answers = ItemAnswers(result, self._signals)
            case "friend_recommendations":
                answers = FriendAnswers(result)
            case "split_test":
                answers = SplitAnswers(result, self._signals)
            case _:
                raise InputError(f"{result.output} holds {kind}. Only recommendations and split tests can be served.")
        kept: Answers = self._keep(answers)
        return kept
