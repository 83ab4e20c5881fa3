"""All that follows an exported module's `load`: preparing, predicting, generating and training."""

import ast
from typing import NamedTuple

from cellcraft.codegen import excerpts
from cellcraft.codegen.predicting import Predicting
from cellcraft.codegen.target import Target
from cellcraft.codegen.training import Training, main_section, training_sections
from cellcraft.design.editor import DesignEditor

_STEPS_COMMENT = "# The steps that `preparation` names, as Cellcraft itself runs them."


class Script(NamedTuple):
    code: str
    imports: set[str]
    """The lines that its steps need."""
    used: set[str]
    """The names that it reads."""
    names: set[str]
    """Those, and the ones that it defines: no class of the network may take one."""
    files: dict[str, bytes]

    @classmethod
    def of(cls, design: DesignEditor, target: Target, training: bool, stem: str) -> "Script":
        predicting, ending = Predicting(design, stem), []
        if sections := predicting.sections():
            index = predicting.output_index
            sections.insert(0, target.runner("" if index is None else f"[{index}]"))
        if training:
            trained = Training.of(design, predicting)
            sections += training_sections(trained, predicting, target.learner(trained))
            ending = [] if trained.has_own_loss else [main_section(predicting, target.save)]
        called = excerpts.attributes_in("\n".join(sections))
        steps = excerpts.excerpt(predicting.classes_used, called)
        if steps.code:
            sections.append(f"{_STEPS_COMMENT}\n\n\n{steps.code}")
        tree = ast.parse(code := "\n\n\n".join([*sections, *ending]))
        used = {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)}
        assigned = {
            each.id
            for each in ast.walk(tree)
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
        } | {each.arg for each in ast.walk(tree) if isinstance(each, ast.arg)}
        defined = {each.name for each in tree.body if isinstance(each, ast.FunctionDef)}
        files = {predicting.fields_name: predicting.fields_file()} if predicting.long_fields else {}
        used -= assigned
        return cls(code, steps.imports, used, {*used, *defined, *steps.names, "CLASSES"}, files)
