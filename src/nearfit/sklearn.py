"""nearfit as a scikit-learn classifier."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearfit.api.handle import ModelHandle
from nearfit.api.model import Model, fit
from nearfit.core.errors import InputError, require
from nearfit.formats.readers.cells import is_number
from nearfit.store.packing import pack, unpack

require("sklearn", "sklearn", "The scikit-learn estimator")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["NearfitClassifier"]


class NearfitClassifier(ClassifierMixin, BaseEstimator):
    """Classify texts, pairs of texts, rows of numbers, or the rows of a frame as records.

    `fit` trains a base model. `partial_fit` adds to its memory with no retraining, and may bring
    new classes. The `nearfit.Model` is `model_`. A pickle or a copy of the estimator holds the
    bytes of that model's folder, and gives a model of its own.
    """

    classes_: NDArray[Any]

    def __init__(
        self,
        encoder: str | None = None,
        frozen: bool = False,
        method: str = "single",
        k: int | None = None,
        seed: int = 0,
    ) -> None:
        self.encoder, self.frozen, self.method, self.k, self.seed = encoder, frozen, method, k, seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "model_" in state:
            handle = self.model_._handle
            state["model_"] = pack(handle.folder), handle.loader.function
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "model_" in state:
            content, function = state["model_"]
            state = state | {"model_": Model(ModelHandle(unpack(content), function))}
        super().__setstate__(state)

    def _inputs(self, X: Any, reset: bool) -> Any:
        if _holds_records(X) if reset else self.model_._handle.schema.fields:
            validate_data(self, X, reset=reset, skip_check_array=True)
            names = [*map(str, X.columns)] if reset else self.model_._handle.schema.input_columns
            return (
                require("pandas", "pandas", "A record")
                .DataFrame(X)
                .set_axis(names, axis=1)
                .reset_index(drop=True)
            )
        if not hasattr(X, "toarray"):
            cells = np.asarray(X, dtype=object)
            if cells.size and cells.ndim and all(isinstance(cell, str) for cell in cells.flat):
                # This holds a frame to its columns' names. A list of texts has no columns to count.
                validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)
                if reset:
                    self.__dict__.pop("n_features_in_", None)
                    if cells.ndim > 1:
                        self.n_features_in_ = cells.shape[1]
                return cells.ravel().tolist() if cells.size == len(cells) else cells.tolist()
        return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float32)

    def _learn(
        self, X: ArrayLike, y: ArrayLike, declared: ArrayLike | None, first: bool
    ) -> "NearfitClassifier":
        inputs, targets = self._inputs(X, first), column_or_1d(y, warn=True)
        check_classification_targets(targets)
        known = [*([] if first else [self.classes_]), *([] if declared is None else [declared])]
        classes = np.unique(np.concatenate([targets, *known]))
        if len(set(_names(classes))) < len(classes):
            raise InputError("Some classes differ only in spaces. Make them alike, or distinct.")
        labels = _names(targets.astype(classes.dtype))
        if first:
            options: dict[str, Any] = {
                "encoder": self.encoder,
                "frozen": self.frozen,
                "seed": self.seed,
            }
            options |= (
                {"fields": dict.fromkeys(inputs.columns)} if hasattr(inputs, "columns") else {}
            )
            self.model_ = fit(inputs, labels, task="class", **options)
        else:
            self.model_.add(inputs, labels)
        self.classes_ = classes
        return self

    def fit(self, X: ArrayLike, y: ArrayLike) -> "NearfitClassifier":
        return self._learn(X, y, None, first=True)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None
    ) -> "NearfitClassifier":
        return self._learn(X, y, classes, first=not hasattr(self, "model_"))

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self, "model_")
        inputs, names = self._inputs(X, False), _names(self.classes_)
        answers = self.model_.predict(inputs, method=self.method, k=self.k, evidence=0)
        # A blank text has no scores, and every class is as likely.
        rows = [a.scores or dict.fromkeys(names, 1 / len(names)) for a in answers]
        return np.array([[row.get(name, 0.0) for name in names] for row in rows])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


def _holds_records(X: Any) -> bool:
    """Say whether it is a frame of several columns that is neither pairs of texts nor numbers."""
    if not (hasattr(X, "isna") and X.ndim == 2 and X.shape[1] > 1):
        return False
    cells = np.asarray(X, dtype=object)
    if all(isinstance(cell, str) for cell in cells.flat):
        return X.shape[1] > 2
    return any(isinstance(cell, str) and not is_number(cell) for cell in cells.flat)


def _names(classes: NDArray[Any]) -> list[str]:
    whole = (int(c) if isinstance(c, float) else c for c in classes.tolist())
    return [str(value).strip() for value in whole]
