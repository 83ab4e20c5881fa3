"""Which containers are open before anybody has folded them."""

from cellcraft.design.document.instances import NodeInfo
from cellcraft_widgets.canvas.cards import CONTAINERS
from cellcraft_widgets.canvas.repeats import Repeats, Series

OPENED_AT_ONCE = 24
LARGE = 120


def with_first_folds(
    decided: dict[str, bool], scope: NodeInfo, repeats: Repeats
) -> dict[str, bool]:
    """`decided`, and whether each other container that comes into view is open.

    They open level by level, while that adds few cards. A large network often has its bulk in one
    container, within another and another. Then only those open, to show how the bulk is divided.
    """
    folds, room = dict(decided), OPENED_AT_ONCE
    level = repeats.inside(scope)
    while containers := [series for series in level if series.members[0].kind in CONTAINERS]:
        firsts = [series.members[0] for series in containers]
        if fresh := [info for info in firsts if info.id not in folds]:
            if bulk := _bulk(containers, len(scope.walk())):
                room = 0
                folds |= {i.id: i is bulk and len(repeats.inside(i)) <= LARGE for i in fresh}
            else:
                room -= sum(len(repeats.inside(info)) for info in fresh)
                folds |= {info.id: room >= 0 for info in fresh}
        level = [series for info in firsts if folds[info.id] for series in repeats.inside(info)]
    return folds


def _bulk(containers: list[Series], total: int) -> NodeInfo | None:
    """The container that holds over half of a large network's nodes, with those it is drawn for."""
    for members, is_folded in containers if total > LARGE else ():
        if 2 * len(members[0].walk()) * (len(members) if is_folded else 1) > total:
            return members[0]
    return None
