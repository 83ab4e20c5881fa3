"""Opening a designer's workbench, so that nothing of the one that it succeeds is lost.

A designer succeeds the one that keeps the same file, and the one that its cell showed before. A run
that is under way there, or on the very Design that it is given, goes on in it.
"""

from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from cellcraft.api.design import Design
from cellcraft.design.storage import DesignFile, Snapshot
from cellcraft_widgets import host
from cellcraft_widgets.offers import Offer
from cellcraft_widgets.opening import Opening
from cellcraft_widgets.protocol import Send
from cellcraft_widgets.workbench import Workbench

_places: WeakKeyDictionary[Workbench, host.Place | None] = WeakKeyDictionary()


def open_workbench(opening: Opening, send: Send, data: Any) -> Workbench:
    place, path = host.next_place(), opening.path
    live = [each for each in _places if not each.is_closed]
    keeper = next((each for each in live if path and _keeps(each, path)), None)
    former = next((each for each in live if place and _places[each] == place), None)
    twins = [each for each in live if each.design is opening.source]
    others = [keeper] if keeper else [each for each in (former, *twins) if _can_go_on(each, path)]
    if busy := next((each for each in others if each and each.is_busy), None):
        workbench = _joined(busy, opening, send, data)
    else:
        workbench = _opened(opening, keeper, send, data)
    if former is not None and former is not workbench:
        _places[former] = None
        if former is not keeper:
            _leave_behind(former, workbench)
    _places[workbench] = place
    return workbench


def _keeps(workbench: Workbench, path: Path) -> bool:
    file = workbench.autosave.file
    return file is not None and file.path.resolve() == path.resolve()


def _can_go_on(former: Workbench | None, path: Path | None) -> bool:
    """Whether the cell has not turned to another design's file."""
    return former is not None and (path is None or not (former.autosave.file or path.exists()))


def _joined(workbench: Workbench, opening: Opening, send: Send, data: Any) -> Workbench:
    """A run that is under way goes on, in the new designer."""
    workbench.attach(send, data)
    if opening.path and not workbench.autosave.file:
        workbench.autosave.keep(DesignFile(opening.path))
    notice = "This is the network that was training when the cell ran, not the cell's source."
    offers = [Offer.of_source(opening.source, notice)] if opening.has_source else []
    workbench.autosave.tell(offers=offers)
    return workbench


def _opened(opening: Opening, keeper: Workbench | None, send: Send, data: Any) -> Workbench:
    design, file = opening.source, None
    offers = _unanswered(keeper, with_source=keeper.design is design) if keeper else []
    if opening.path is not None:
        file, saved = _latest(opening.path, design, keeper)
        design.file = file
        if saved is not None and saved is not design:
            notice = f"This is the design saved in {file.path.name}, not the cell's source."
            offers += [Offer.of_source(design, notice)] if opening.has_source else []
            # The caller's Design stays the one on the canvas, and undo does not lead back from it.
            design.replace(saved)
            design.forget_history()
    workbench = Workbench(design, send, data)
    if file is not None:
        if keeper is not None:
            keeper.autosave.close(
                f"A newer designer has opened {file.path.name}, so edits here are not saved."
            )
        workbench.autosave.keep(file)
    workbench.autosave.tell(offers=offers)
    opening.trace_later(design)
    return workbench


def _latest(
    path: Path, source: Design, keeper: Workbench | None
) -> tuple[DesignFile, Design | None]:
    """The file, and the latest design that belongs in it, which may not have reached it."""
    if keeper is not None:
        keeper.autosave.save_now()
        if keeper.autosave.file and keeper.autosave.has_unsaved_work:
            return keeper.autosave.file, keeper.design
    own = source.file
    if own and own.path == path and own.is_untouched() and own.has(Snapshot.of(source)):
        return own, source
    file = DesignFile(path)
    return file, Design.from_file(file) if file.exists() else None


def _unanswered(workbench: Workbench, with_source: bool = False) -> list[Offer]:
    """The offers that the user has neither taken nor discarded, oldest first.

    A cell makes its source anew, unless that is a Design which has taken on the file's content.
    """
    offers = reversed(workbench.autosave.offers.pending)
    return [offer for offer in offers if with_source or not offer.is_source]


def _leave_behind(former: Workbench, successor: Workbench) -> None:
    """The cell shows another design now. No run goes on unseen, and unsaved work is offered."""
    former.stop_work()
    former.autosave.save_now()
    offers, notice, file = _unanswered(former), "", former.autosave.file
    if former.autosave.has_unsaved_work:
        offers.append(Offer.of_unsaved(former.design))
    elif file and not successor.autosave.file:
        notice = (
            f"The design that this cell showed before is saved in {file.path.name}. To go on with "
            f'it, give the designer path="{file.path.name}".'
        )
    successor.autosave.tell(notice, offers)
