"""ArviZ's records of cross-validation, which here say how it was done. This is slow to import."""

from dataclasses import dataclass

from arviz_stats.utils import ELPDDataLOO, ELPDDataLOOKFold


class _Remarked:
    remark: str

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.remark}".rstrip()


@dataclass(kw_only=True, repr=False)
class RowsLeftOut(_Remarked, ELPDDataLOO):
    """The record of LOO. ``n_refits`` counts the refitted rows, whose ``pareto_k`` is 0."""

    remark: str = ""
    n_refits: int = 0


@dataclass(kw_only=True, repr=False)
class FoldsLeftOut(_Remarked, ELPDDataLOOKFold):
    """The record of k-fold cross-validation."""

    remark: str = ""
