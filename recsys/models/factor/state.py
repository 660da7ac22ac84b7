"""What a fitted MF, FM, FFM or Poly2 holds, and its file."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.caching import PicklesFieldsOnly
from recsys.encoding.encoder import Encoder, EntityEntries
from recsys.encoding.rows import Rows
from recsys.limits import MAX_CHAINS
from recsys.models.factor.cold_start import ColdStart
from recsys.models.factor.embedding import Embedding
from recsys.models.factor.equation import Equation
from recsys.models.factor.time_effects import read_with_time
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import chain_column
from recsys.solvers.state.adagrad import AdaGradState
from recsys.solvers.state.offsets import Offset
from recsys.solvers.state.pairs import PairEffects
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.predictive import Predictive
from recsys.solvers.state.sessions import SessionEffects
from recsys.solvers.state.terms import FactorTerms, FieldTerms, Terms, read_terms
from recsys.solvers.state.user_scales import UserScales
from recsys.storage.record import Contents, Record, within

SOLVERS = ("sgd", "als", "mcmc")

_OFFSETS: tuple[type[Offset], ...] = (SessionEffects, PairEffects, UserScales, ColdStart)
_TRACE_COLUMNS = {"epoch": np.int64, "seconds": float, "loss": float, "noise": float, "reg": float, "validation": float}
_COLUMNS_BY_CHAIN = ("loss", "noise")
_FORMAT_1_BURN_IN_SHARE = 0.15


@dataclass(frozen=True, eq=False, kw_only=True)
class FactorState(PicklesFieldsOnly):
    training: TrainingData
    solver: str
    encoder: Encoder
    model: Predictive
    trace: dict[str, np.ndarray]
    epochs: int
    burn_in: int  # of MCMC, and else 0
    chains: int  # whose draws lie one chain after another
    penalties: Penalties | None  # of SGD and ALS
    is_accelerated: bool
    adagrad: AdaGradState | None  # of SGD

    @property
    def parameters(self) -> Parameters:
        """The main machine. Any other has the same terms, likelihood and features."""
        return self.model.members[""]

    @property
    def can_continue(self) -> bool:
        """Whether SGD can go on from here. FFM may have chosen MCMC by itself, and has no other way to learn more."""
        return self.solver == "sgd" or isinstance(self.parameters.terms, FieldTerms)

    def encode(self, rows: IndexedRows) -> Rows:
        return self.encoder.encode(rows.data, self.training.catalog, rows.index)

    @cached_property
    def equations(self) -> dict[str, Equation]:
        """Each member of the model, as the textbook equation over named features."""
        return {name: Equation(self.training, self.encoder, member) for name, member in self.model.members.items()}

    @cached_property
    def entity_entries(self) -> list[EntityEntries]:
        """The entries of all the known users, and of all the known items, of a model with no blocks."""
        ids, schema = self.training.entities.ids, self.training.schema
        return [self.encoder.entity_entries(side, known, None, schema) for side, known in enumerate(ids)]

    @cached_property
    def _embeddings(self) -> dict[tuple[str, int], Embedding]:
        return {}

    @cached_property
    def directions(self) -> dict[int, np.ndarray]:
        """For each side, the unit vectors behind its similarities, once they have been computed."""
        return {}

    def embedding(self, member: str, block: int) -> Embedding:
        """Return a member's users or items as points. They are computed on first use."""
        if (member, block) not in self._embeddings:
            self._embeddings[member, block] = Embedding.of(self.model.members[member], block)
        return self._embeddings[member, block]

    def contents(self) -> Contents:
        contents: Contents = {"solver": self.solver, "epochs": self.epochs}
        if self.solver == "mcmc":
            contents |= {"burn_in": self.burn_in, "chains": self.chains}
        contents |= within("encoder", self.encoder.contents())
        contents |= within("terms", self.parameters.terms.contents())
        contents |= within("trace", self.trace)
        for name, member in self.model.members.items():
            contents |= within(name, member.contents()) if name else member.contents()
        if self.penalties:
            contents |= within("penalties", self.penalties.contents()) | {"accelerated": self.is_accelerated}
        if self.adagrad:
            contents |= within("adagrad", self.adagrad.contents())
        return contents

    @classmethod
    def read(cls, record: Record, training: TrainingData, burn_in_setting: int | None) -> FactorState:
        """Read a state. A file of format 1 records no burn-in, which follows from the model's setting."""
        solver = record.choice("solver", SOLVERS)
        encoder = Encoder.read(record.part("encoder"), training.schema)
        terms = read_terms(record.part("terms"), encoder.sizes)
        sizes = list(training.shape) if encoder.options.blocks else []
        record.require(isinstance(terms, FactorTerms) or not sizes, "terms")
        record.require(solver == "sgd" or not terms.extra_slots, "terms")
        adagrad_lines = sum(sizes) + sum(encoder.sizes) + terms.extra_slots + 1
        model = read_with_time(record, lambda part: _read_member(part, solver, encoder, terms, sizes))
        epochs = record.integer("epochs")
        chains = record.integer("chains", low=1, high=MAX_CHAINS) if "chains" in record else 1
        record.require(model.members[""].draws % chains == 0, "chains")
        return cls(
            training=training,
            solver=solver,
            encoder=encoder,
            model=model,
            trace=_read_trace(record.part("trace"), chains),
            epochs=epochs,
            burn_in=_read_burn_in(record, epochs, burn_in_setting) if solver == "mcmc" else 0,
            chains=chains,
            penalties=None if solver == "mcmc" else Penalties.read(record.part("penalties")),
            is_accelerated=solver != "mcmc" and record.value("accelerated", bool),
            adagrad=AdaGradState.read(record.part("adagrad"), adagrad_lines) if solver == "sgd" else None,
        )


def _read_member(record: Record, solver: str, encoder: Encoder, terms: Terms, sizes: list[int]) -> Parameters:
    is_sampled = solver == "mcmc"
    parameters = Parameters.read(record, terms, sizes, sum(encoder.sizes), np.float16 if is_sampled else np.float32)
    record.require(is_sampled or (parameters.draws == 1 and parameters.link.kind != "ordinal"), "link")
    for block, side in zip(parameters.blocks, encoder.sides, strict=False):
        record.require(len(block.effects) == len(side.features) + 2, f"{side.role}/side/bias")
    for offset in _OFFSETS:
        if offset.name in record:
            record.require(sizes, offset.name)
            parameters = parameters.with_offset(offset.read(record.part(offset.name), sizes))
    return parameters


def _read_burn_in(record: Record, epochs: int, setting: int | None) -> int:
    if "burn_in" in record:
        return record.integer("burn_in", high=epochs - 1)
    return int(_FORMAT_1_BURN_IN_SHARE * epochs) if setting is None else setting


def _read_trace(record: Record, chains: int) -> dict[str, np.ndarray]:
    epochs = record.array("epoch", np.int64, (None,)).shape
    # A validation AUC is NaN if the held-out rows have only one outcome.
    present = {name: dtype for name, dtype in _TRACE_COLUMNS.items() if name in record}
    record.require("loss" in present, "loss")
    for name in _COLUMNS_BY_CHAIN:
        if name in present:
            present |= {chain_column(name, chain, chains): float for chain in range(chains)}
    return {name: record.array(name, dtype, epochs, finite=False) for name, dtype in present.items()}
