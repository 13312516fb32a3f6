"""What differs between classes, label sets, scores and entities."""

from nearfit.core.records import Task
from nearfit.model.tasks.classes import Classes, LabelSets
from nearfit.model.tasks.entities import Entities
from nearfit.model.tasks.output import Output
from nearfit.model.tasks.scores import Scores

OUTPUTS: dict[Task, Output] = {
    output.task: output for output in (Classes(), LabelSets(), Scores(), Entities())
}
