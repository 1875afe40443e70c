"""The state that an object needs in order to resume a run.

A class returns its state from `state_dict`, under literal keys. The keys are part of the stored
format, and the attributes behind them are not.
"""

import json
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

StateDict = dict[str, Any]
"""Maps keys to arrays, numbers, random generators and `Stateful` objects, or to lists, named tuples
and dictionaries of those. Values are not copied, and a value of None is omitted."""


class StateMismatchError(Exception):
    """Stored state lacks a key, or has an array of the wrong shape."""


class StoredState(dict[str, NDArray[Any]]):
    """Stored arrays by dotted key, relative to the object that is being restored."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        super().__init__(arrays)
        self.prefix = prefix

    def __missing__(self, key: str) -> NDArray[Any]:
        raise StateMismatchError(f"the key '{self.prefix}{key}' is missing")

    def select_child(self, key: str) -> "StoredState":
        """Return the arrays below `key`, with keys that are relative to it."""
        prefix = f"{key}."
        arrays = {
            name.removeprefix(prefix): value
            for name, value in self.items()
            if name.startswith(prefix)
        }
        return StoredState(arrays, self.prefix + prefix)


class Stateful(ABC):
    """An object whose state can be saved with `flatten_state` and restored in place."""

    @abstractmethod
    def state_dict(self) -> StateDict:
        """Return all that changes during a run."""

    def load_state_dict(self, state: StoredState) -> None:
        """Overwrite the arrays, generators and children of `state_dict` with their stored values.

        Python numbers cannot be overwritten in place. A subclass assigns them first, as in
        `self.step_count = int(state["step_count"])`, and then calls this method.

        Raises:
            StateMismatchError: A key is missing, or an array has another shape.
        """
        _load_entries(self.state_dict(), state)


class AttributeState(Stateful):
    """State that consists of the attributes named in `KEPT`, as task plugins declare it."""

    KEPT: tuple[str, ...] = ()

    def state_dict(self) -> StateDict:
        return {key: getattr(self, name) for name, key in _list_attribute_keys(self)}

    def load_state_dict(self, state: StoredState) -> None:
        for name, key in _list_attribute_keys(self):
            value = getattr(self, name)
            if isinstance(value, int | float):
                setattr(self, name, state[key].item())
            else:
                _load_entries({key: value}, state)


def _list_attribute_keys(owner: Any) -> Iterator[tuple[str, str]]:
    """Yield the name of each attribute in `owner.KEPT`, and its key in stored state."""
    for name in owner.KEPT:
        yield name, name.lstrip("_")


def flatten_state(owner: Any) -> dict[str, NDArray[Any]]:
    """Return the state of `owner` as arrays with dotted keys. NumPy arrays are not copied."""
    arrays = {}
    for key, value in _list_entries(owner):
        if isinstance(value, np.random.Generator):
            encoded = json.dumps(value.bit_generator.state).encode()
            arrays[key] = np.frombuffer(encoded, np.uint8)
        elif isinstance(value, np.ndarray):
            arrays[key] = value
        elif isinstance(value, int | float | array):
            arrays[key] = np.array(value)
        else:
            for child_key, child_array in flatten_state(value).items():
                arrays[f"{key}.{child_key}"] = child_array
    return arrays


def _list_entries(container: Any) -> Iterator[tuple[str, Any]]:
    """Yield the key and the value of each direct child that is not None."""
    if isinstance(container, Stateful):
        container = container.state_dict()
    elif hasattr(container, "KEPT"):  # a helper object of a task plugin
        container = AttributeState.state_dict(container)
    elif hasattr(container, "_asdict"):
        container = container._asdict()
    entries = container.items() if isinstance(container, Mapping) else enumerate(container)
    for key, value in entries:
        if value is not None:
            yield str(key), value


def _load_entries(container: Any, state: StoredState) -> None:
    for key, value in _list_entries(container):
        if isinstance(value, np.ndarray):
            if state[key].shape != value.shape:
                raise StateMismatchError(
                    f"the array '{state.prefix}{key}' has shape {state[key].shape}, "
                    f"but the settings require {value.shape}"
                )
            value[...] = state[key]
        elif isinstance(value, array):  # unlike a NumPy array, it has a variable length
            value[:] = array(value.typecode, state[key].tobytes())
        elif isinstance(value, np.random.Generator):
            value.bit_generator.state = json.loads(state[key].tobytes())
        elif isinstance(value, int | float):
            if not np.array_equal(state[key], value, equal_nan=True):
                raise TypeError(f"load_state_dict does not assign '{state.prefix}{key}'")
        elif isinstance(value, Stateful):
            value.load_state_dict(state.select_child(key))
        elif hasattr(value, "KEPT"):  # a helper object of a task plugin
            AttributeState.load_state_dict(value, state.select_child(key))
        else:
            _load_entries(value, state.select_child(key))
