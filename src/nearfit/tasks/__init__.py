"""What differs between classes, label sets, scores and entities."""

from nearfit.records import Task
from nearfit.tasks.classes import Classes, LabelSets
from nearfit.tasks.entities import Entities
from nearfit.tasks.output import Output
from nearfit.tasks.scores import Scores

OUTPUTS: dict[Task, Output] = {
    output.task: output for output in (Classes(), LabelSets(), Scores(), Entities())
}
