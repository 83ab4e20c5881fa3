"""Exercises: the course's, the parts to write your own, and grading."""

from cellcraft.lessons import checks
from cellcraft.lessons.course import EXERCISES, other_garments, which_came_first
from cellcraft.lessons.exercise import Check, Exercise
from cellcraft.lessons.grading import grade
from cellcraft.lessons.pretrained import seasons, upside_down

__all__ = [
    "EXERCISES",
    "Check",
    "Exercise",
    "checks",
    "grade",
    "other_garments",
    "seasons",
    "upside_down",
    "which_came_first",
]
