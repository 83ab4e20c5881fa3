"""The Runs tab: the history that lies beside the design."""

from cellcraft.api.design import Design
from cellcraft.training.runs import Run, RunRecord, Runs, folder_for
from cellcraft.training.sweeps.study import best_trials
from cellcraft_kernel.numerals import decimal, percent
from cellcraft_widgets.protocol import Index, Outcome, action
from cellcraft_widgets.protocol.training import Curve, RunComparison, RunList, RunRow
from cellcraft_widgets.training.controls import Controls
from cellcraft_widgets.training.figures import figure

MOST_LISTED, MOST_OVERLAID = 500, 10


class RunsTab:
    def __init__(self, design: Design, controls: Controls) -> None:
        self._design, self._controls = design, controls

    @property
    def _runs(self) -> Runs:
        return Runs(folder_for(self._design))

    @action
    def runs(self) -> RunList:
        runs = self._runs
        listed = list(iter(runs))
        best = best_trials(listed)
        rows = [_row(run, run.id in best) for run in listed[-MOST_LISTED:]]
        return {"rows": rows, "folder": runs.folder.name, "unreadable": runs.unreadable[:5]}

    @action
    def compare_runs(self, ids: list[Index]) -> RunComparison:
        runs, ids = self._runs, ids[:MOST_OVERLAID]
        records = {id: runs[id].record for id in ids}
        curves = [Curve(id=id, readings=r.validation or r.training) for id, r in records.items()]
        return {
            "curves": curves,
            "figures": [figure("Differences", runs.compare(ids))] * (len(ids) > 1),
        }

    @action
    def restore_run(self, id: Index) -> Outcome:
        self._restore(run := self._runs[id])
        message = f"This is run {id}, as it ended. Undo brings the former network back."
        if ailment := self._controls.examine_restored(run):
            message += f" {ailment} The Training tab has the remedy."
        return Outcome([], message)

    @action
    def resume_run(self, id: Index) -> Outcome:
        run = self._runs[id]
        self._controls.go_on(run, lambda: self._restore(run))
        return Outcome([], f"Run {id} goes on. Undo brings the former network back.")

    def _restore(self, run: Run) -> None:
        restored = run.open()
        self._controls.end_run()
        kept = {name: self._design.settings.get(name) for name in ("fixes", "sweep")}
        with self._design.editing():
            self._design.replace(restored)
            self._design.configure(**kept)

    @action
    def remove_run(self, id: Index) -> None:
        self._runs.remove(id)
        self._controls.invite()


def _short(value: object) -> str:
    return decimal(value) if isinstance(value, float) else str(value)


def _score_text(record: RunRecord) -> str:
    if (score := record.main_score) is None:
        return "–" if record.accuracy is None else f"accuracy {percent(record.accuracy)}"
    return f"{score.name} {score.as_text(score.value)} (baseline {score.as_text(score.baseline)})"


def _row(run: Run, is_best: bool) -> RunRow:
    record, varied = run.record, run.record.tags.get("values")
    usual = {name: record.settings.get(name) for name in ("optimizer", "learning_rate")}
    if isinstance(varied, dict):
        detail = ", ".join(f"{name}={_short(value)}" for name, value in varied.items())
    else:
        detail = " ".join(_short(value) for value in usual.values() if value is not None)
    score = record.main_score
    remarks = [*map(str, record.scores.values()), record.message, *record.diagnoses]
    remarks += [text for _, text in record.events[-5:]]
    if not record.is_tested and record.state != "running":
        remarks.append("The weights that it kept were not tested.")
    elif record.training and not record.validation:
        remarks.append("Its figures are those of the last training batches.")
    return {
        "id": run.id,
        "name": record.name,
        "data": record.data,
        "state": record.state,
        "detail": detail,
        "remarks": "\n".join(filter(None, remarks)),
        "parameters": record.parameters,
        "seconds": record.seconds,
        "accuracy": record.accuracy,
        "score": score.merit if score else record.accuracy,
        "scoreText": _score_text(record),
        "loss": record.loss,
        "isBest": is_best,
        "canGoOn": record.can_go_on,
    }
