"""Adam on NumPy arrays, in place. This is the only module that imports torch at run time."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch.nn import functional
from torch.optim.adam import adam

from marl_core.errors import MarlError, UserError
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict, Stateful
from marl_core.utils.threads import ThreadCountController

ADAM_BETA1 = 0.9
ADAM_BETA2 = 0.999
ADAM_EPSILON = 1e-6


def compute_huber_loss(estimates: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return the elementwise Huber loss with a threshold of 1."""
    return functional.huber_loss(estimates, targets, reduction="none")


def apply_elu(inputs: torch.Tensor) -> torch.Tensor:
    """Return the exponential linear unit of `inputs`."""
    return functional.elu(inputs)


def check_device(device: str) -> None:
    """Raise a `UserError` if torch cannot use `device`."""
    if device == "cuda" and not torch.cuda.is_available():
        reason = "finds no GPU" if torch.version.cuda else "is built for the CPU only"
        raise UserError(f"device: the torch of {sys.executable} {reason}; set device=cpu")


class Optimizer(Stateful):
    """Adam for parameters that are NumPy arrays.

    On the CPU the tensors share memory with the arrays. On a GPU they are copies, which
    `synchronize_arrays` transfers in both directions.

    Args:
        arrays: The parameters, each [models, ...], where a model is one independent network.
        device: "cpu" or "cuda".
        is_batched: Whether there are several runs or environments. If not, as in a ROS node, torch
            uses one thread and leaves the other cores to the other nodes.

    Attributes:
        parameters: A tensor that records gradients for each of `arrays`.
    """

    def __init__(self, arrays: Sequence[Array], device: str, is_batched: bool) -> None:
        check_device(device)
        # MKL gives each thread whole matrices of a stack. On Intel processors it splits the sums of
        # a single matrix, so the rounding would depend on whether the second core was idle.
        is_stacked = all(len(array) > 1 for array in arrays)
        self._thread_controller = ThreadCountController() if is_batched and is_stacked else None
        self._device = torch.device(device)
        self._device_and_host_tensors: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._first_moments = [np.zeros_like(array) for array in arrays]
        self._second_moments = [np.zeros_like(array) for array in arrays]
        self._step_counts = [np.zeros((), np.float32) for _ in arrays]
        self.parameters = [tensor.requires_grad_() for tensor in self._mirror_arrays(arrays)]
        self._first_moment_tensors = self._mirror_arrays(self._first_moments)
        self._second_moment_tensors = self._mirror_arrays(self._second_moments)
        self._step_count_tensors = self._mirror_arrays(self._step_counts)

    def to_tensor(self, array: Array) -> torch.Tensor:
        """Return `array` as a tensor on the device."""
        return torch.from_numpy(array).to(self._device)

    def _mirror_arrays(self, arrays: Sequence[Array]) -> list[torch.Tensor]:
        """Return device tensors that `synchronize_arrays` keeps equal to `arrays`."""
        device_tensors = [self.to_tensor(array) for array in arrays]
        for array, device_tensor in zip(arrays, device_tensors, strict=True):
            host_tensor = torch.from_numpy(array)
            if device_tensor.data_ptr() != host_tensor.data_ptr():
                self._device_and_host_tensors.append((device_tensor.detach(), host_tensor))
        return device_tensors

    @contextmanager
    def synchronize_arrays(self) -> Iterator[None]:
        """Copy the arrays to the device on entry, and back on exit. Call `step` only inside."""
        thread_count = self._thread_controller.get_thread_count() if self._thread_controller else 1
        if thread_count != torch.get_num_threads():
            torch.set_num_threads(thread_count)
        for device_tensor, host_tensor in self._device_and_host_tensors:
            device_tensor.copy_(host_tensor)
        yield
        for device_tensor, host_tensor in self._device_and_host_tensors:
            host_tensor.copy_(device_tensor)

    def step(self, loss: torch.Tensor, learning_rate: float) -> None:
        """Take one gradient step on a scalar loss, or raise `MarlError` if it is not finite."""
        if not math.isfinite(loss.item()):
            raise MarlError(
                "learning diverged: the loss is not finite; lower learner.learning_rate"
            )
        gradients = list(torch.autograd.grad(loss, self.parameters))
        # torch.optim.Adam would import the compiler stack, at 2 s and 100 MB for each robot.
        with torch.no_grad():
            adam(
                params=self.parameters,
                grads=gradients,
                exp_avgs=self._first_moment_tensors,
                exp_avg_sqs=self._second_moment_tensors,
                max_exp_avg_sqs=[],
                state_steps=self._step_count_tensors,
                lr=learning_rate,
                beta1=ADAM_BETA1,
                beta2=ADAM_BETA2,
                eps=ADAM_EPSILON,
                weight_decay=0.0,
                fused=True,
                amsgrad=False,
                maximize=False,
            )

    def state_dict(self) -> StateDict:
        return {
            "first_moments": self._first_moments,
            "second_moments": self._second_moments,
            "step_counts": self._step_counts,
        }
