"""Encode an observation as a few weighted rows of a table.

| Encoding | Active rows |
|---|---|
| bins, conditions, relations | The cell that contains the observation |
| tiles (Albus, 1975) | Its cell in each of several offset grids |
| fuzzy | Each rule that fires. The sets are triangles that peak mid-bin and cross at 1/2 |
| vq (Fernandez and Borrajo, 2000) | The nearest prototype of a codebook |
| kanerva (Kostiadis and Hu, 2001) | The nearest few of a fixed set of random prototypes |

Diminishing reward reduces a robot's reward once its recent sum reaches a threshold. The rows are
then repeated for each saturation level, which quantizes the headroom left below that threshold.

An *input* is a number or a comparison that is computed from the observation. Its *coordinate* is
its value measured in bins. Each *group* of inputs is encoded together, in its own block of rows.
"""

from collections.abc import Sequence

import numpy as np

from marl_core.encoders import kernels
from marl_core.encoders.expressions import pack_operands, serialize_inputs
from marl_core.encoders.kernels import EncoderParameters, SparseFeatures
from marl_core.encoders.layout import COORDINATES, PROTOTYPE_KINDS, EncoderLayout
from marl_core.encoders.prototypes import fit_codebook, sample_cell_centres
from marl_core.env.specs import NO_COLUMN
from marl_core.errors import UserError
from marl_core.utils import rng
from marl_core.utils.jit import Array
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict, Stateful

DECISIONS_PER_CODEBOOK_SAMPLE = 8  # at least, so that a short run has time left to learn
UNUSED_PROTOTYPE_COORDINATE = -100  # so far outside the bins that it is never the nearest


class FeatureEncoder(Stateful):
    """Encodes the observations of several models. A model is one robot with one seed.

    Attributes:
        layout: The inputs and the rows.
        update_gain: Multiplies a row's weight to give its fraction of an update. Each tile or
            prototype takes the whole update, and each fuzzy rule takes its firing strength.
    """

    def __init__(
        self,
        layout: EncoderLayout,
        model_seeds: Sequence[tuple[int, int]],
        *,
        headroom_column: int = NO_COLUMN,
        uses_minimum_t_norm: bool = False,
        decision_count: int = 0,
    ) -> None:
        """Create an encoder. A `vq` encoder has no codebook until it is sampled or loaded.

        Args:
            layout: The inputs and the rows.
            model_seeds: The seed and the robot's index, for each model.
            headroom_column: The observation column that gives the saturation level, if any.
            uses_minimum_t_norm: Combine fuzzy memberships by their minimum, not their product.
            decision_count: The approximate number of decisions of each model during training.
        """
        self.layout = layout
        self.update_gain = float(
            len(layout.groups) if layout.kind == "fuzzy" else layout.active_row_count
        )
        self._model_seeds = model_seeds
        self._parameters = _build_parameters(
            layout, len(model_seeds), headroom_column, uses_minimum_t_norm
        )
        self._encode_observations = cache_numba_dispatch(kernels.encode_observations)

        self._sample_capacity = layout.settings.samples if layout.kind == "vq" else 0
        self._samples = np.zeros((len(model_seeds), self._sample_capacity, len(layout.inputs)))
        # Once a model has a codebook, its count is `_sample_capacity`, so that it never collects
        # samples again, whatever `_required_sample_count` is.
        self._sample_counts = np.zeros(len(model_seeds), np.int64)
        self._required_sample_count = min(
            self._sample_capacity, max(decision_count // DECISIONS_PER_CODEBOOK_SAMPLE, 1)
        )

    def allocate_features(self, model_count: int, slot_count: int) -> SparseFeatures:
        """Return a zeroed output buffer for `encode`. A *slot* holds one encoded observation."""
        shape = (model_count, slot_count)
        return SparseFeatures(
            coordinates=np.zeros((*shape, len(self.layout.inputs) + 1)),
            rows=np.zeros((*shape, self.layout.active_row_count), np.int64),
            weights=np.zeros((*shape, self.layout.active_row_count)),
        )

    def encode(
        self,
        observations: Array,
        due: Array,
        slots: Array,
        out: SparseFeatures,
        first_model_index: int = 0,
    ) -> None:
        """Encode a batch of observations.

        Args:
            observations: [models, envs, observation size].
            due: [models, envs]. Non-zero where a new action is due. Only those are encoded.
            slots: [models, envs]. The slot of `out` for each observation.
            out: The buffer to write to.
            first_model_index: The model that index 0 of these arrays refers to.
        """
        self._encode_observations(
            observations, due, slots, first_model_index, self._parameters, out
        )

    def list_models_without_codebook(self) -> list[int]:
        """Return the indices of the models that still need `add_codebook_samples`."""
        if not self._sample_capacity:
            return []
        return np.flatnonzero(self._sample_counts < self._required_sample_count).tolist()

    def add_codebook_samples(self, model_index: int, coordinates: Array) -> None:
        """Store `coordinates` [samples, inputs + 1], and fit the codebook once there are enough."""
        start = self._sample_counts[model_index]
        stop = min(start + len(coordinates), self._required_sample_count)
        self._samples[model_index, start:stop] = coordinates[: stop - start, :-1]
        self._sample_counts[model_index] = stop
        if stop < self._required_sample_count:
            return
        self._sample_counts[model_index] = self._sample_capacity
        # `rng.LEARNER` identifies the learners' random stream.
        generator = np.random.default_rng([*self._model_seeds[model_index], rng.LEARNER])
        prototypes = self._parameters.prototypes[model_index]
        codebook = fit_codebook(self._samples[model_index, :stop], len(prototypes), generator)
        prototypes[:] = UNUSED_PROTOTYPE_COORDINATE
        prototypes[: len(codebook)] = codebook

    def get_parameters(self, model_index: int) -> dict[str, Array]:
        """Return a model's checkpoint arrays.

        They include the bin edges, so that a policy acts the same in an arena of another size.
        """
        return {
            "edges": self._parameters.edges[model_index].copy(),
            "prototypes": self._parameters.prototypes[model_index].copy(),
            "inputs": serialize_inputs(self.layout.inputs),
        }

    def set_parameters(self, model_index: int, parameters: dict[str, Array]) -> None:
        """Load a model's checkpoint arrays.

        Raises:
            UserError: The arrays belong to an encoder with other inputs.
        """
        expected = self.get_parameters(model_index)
        mismatch = "it was trained with other inputs than learner.features gives for this task"
        for name, array in expected.items():
            shape = np.shape(parameters.get(name, ()))
            if shape != array.shape:
                raise UserError(f"{mismatch}: `{name}` has shape {shape}, not {array.shape}")
        if not np.array_equal(parameters["inputs"], expected["inputs"]):
            raise UserError(mismatch)
        self._parameters.edges[model_index] = parameters["edges"]
        self._parameters.prototypes[model_index] = parameters["prototypes"]
        has_codebook = parameters["prototypes"].any()
        self._sample_counts[model_index] = self._sample_capacity if has_codebook else 0

    def state_dict(self) -> StateDict:
        return {
            "edges": self._parameters.edges,
            "prototypes": self._parameters.prototypes,
            "samples": self._samples,
            "sample_counts": self._sample_counts,
        }


def _select_method(kind: str, uses_minimum_t_norm: bool) -> int:
    if kind == "fuzzy":
        return kernels.FUZZY_MINIMUM if uses_minimum_t_norm else kernels.FUZZY_PRODUCT
    if kind in PROTOTYPE_KINDS:
        return kernels.NEAREST_PROTOTYPES
    if kind == COORDINATES:
        return kernels.COORDINATES_ONLY
    return kernels.GRID


def _build_parameters(
    layout: EncoderLayout, model_count: int, headroom_column: int, uses_minimum_t_norm: bool
) -> EncoderParameters:
    inputs = layout.inputs
    bin_counts = np.array([encoder_input.bin_count for encoder_input in inputs], np.int64)
    # An input is ordinal if its neighbouring bins are similar. A boolean is not.
    is_ordinal = np.array([encoder_input.is_ordinal for encoder_input in inputs], bool)
    edges = np.zeros((model_count, len(inputs), bin_counts.max(initial=0) + 1))
    for input_index, encoder_input in enumerate(inputs):
        edges[:, input_index, : len(encoder_input.edges)] = encoder_input.edges
    groups = np.full((len(layout.groups), len(inputs)), kernels.NO_INPUT)
    for group_index, group in enumerate(layout.groups):
        groups[group_index, : len(group)] = group
    prototype_count = layout.row_count if layout.kind in PROTOTYPE_KINDS else 0
    prototypes = np.zeros((model_count, prototype_count, len(inputs)))
    if layout.kind == "kanerva":
        axis_scales = np.where(is_ordinal, 1, kernels.BOOLEAN_DISTANCE)
        prototypes[:] = sample_cell_centres(bin_counts, prototype_count) * axis_scales
    return EncoderParameters(
        method=_select_method(layout.kind, uses_minimum_t_norm),
        headroom_column=headroom_column,
        left_operands=pack_operands([encoder_input.left for encoder_input in inputs]),
        right_operands=pack_operands([encoder_input.right for encoder_input in inputs]),
        bin_counts=bin_counts,
        is_ordinal=is_ordinal,
        groups=groups,
        group_offsets=np.cumsum([0, *layout.group_row_counts]),
        edges=edges,
        prototypes=prototypes,
    )
