"""What a framework provides so that the rest of this folder can work on its arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar

from numpy.typing import NDArray

from dslc.program import Parameter, Shape, Variable

if TYPE_CHECKING:
    from dslc.runtime.model.checks import Check
    from dslc.runtime.model.compiled import CompiledModel, Task

Array: TypeAlias = Any  # of the framework in use
Result = TypeVar("Result")

# constants(like) gives the arrays on the device of `like`, or on the CPU if that is None.
Constants: TypeAlias = Callable[[Array | None], tuple[Array, ...]]
# guard(result, values, batch) gives `result` once the values have passed a check, and tells whether they
# are known to be finite. Going on with that result keeps the check in a compiled graph.
Guard: TypeAlias = Callable[[Array, Array, Shape], tuple[Array, bool]]
# solve(settings, *tables) gives the outputs of a task, which are differentiable, and its states.
Solve: TypeAlias = Callable[..., tuple[Array, Array]]


class Namespace(ABC):
    """The functions of the array API standard, and what the standard lacks. It is called `xp` everywhere.

    The defaults suit a framework that has no derivatives and no devices.
    """

    array_type: ClassVar[type]
    array_noun: ClassVar[str] = "array"  # for messages
    stack_name: ClassVar[str]  # likewise: the function that joins arrays
    tracking_errors: ClassVar[tuple[type[Exception], ...]] = ()  # from making a tracked array into NumPy's
    has_derivatives: ClassVar[bool] = False
    cpu: ClassVar[Any] = None  # as the `device` of a new array

    def __init__(self, standard: ModuleType) -> None:
        """Take each function of the standard from this module, unless the class has its own."""
        for name, value in vars(standard).items():
            if not name.startswith("_") and not hasattr(type(self), name):
                setattr(self, name, value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    # Arguments and results.

    @abstractmethod
    def from_numpy(self, array: NDArray[Any]) -> Array:
        """Raises TypeError unless the entries are numbers."""

    @abstractmethod
    def from_number(self, number: float) -> Array: ...

    @abstractmethod
    def to_numpy(self, array: Array) -> NDArray[Any]: ...

    @abstractmethod
    def widen(
        self,
        declared: Sequence[Parameter | Variable],
        arrays: Sequence[Array],
        deciding: Sequence[Array],
        stay: bool,
    ) -> tuple[list[Array], list[float], Any, Any]:
        """The arrays in float64 on one device, each one's relative error, and the results' dtype and device.

        `deciding` are the arrays that the caller gave as the framework's own. They decide the dtype, which
        is at least float32: half precision could round a decision past its limits, or off a whole number.
        The arrays move to the CPU unless they may `stay`. The results' device is None for the CPU.
        """

    def deliver(self, array: Array, dtype: Any, device: Any) -> Array:
        """A result in the dtype and on the device that `widen` chose."""
        return self.astype(array, dtype)

    def device_of(self, array: Array) -> Any:
        """The `device` for a new array that will be combined with this one."""
        return None

    def constants(self, *arrays: NDArray[Any]) -> Constants:
        return lambda like: arrays

    def product_error(self, device: Any) -> float:
        """The relative error of a float32 matrix product, if the framework is set to lower its precision."""
        return 0.0

    def register_record(self, kind: type, names: tuple[str, ...]) -> None:  # noqa: B027
        """Make a named tuple of results known to the framework."""

    # Work outside the framework.

    @abstractmethod
    def guard(self, check: Check, key: str) -> Guard:
        """`key` tells this check from any other, in any process."""

    @abstractmethod
    def solver(self, model: CompiledModel, task: Task) -> Solve:
        """`model.solve` for one task, with `model.vjp` and `model.jvp` as its derivatives."""

    def if_differentiated(
        self, then: Callable[[Array], Result], otherwise: Callable[[Array], Result], array: Array
    ) -> Result:
        """`then(array)` if a derivative may be taken through the array, and else `otherwise(array)`."""
        return otherwise(array)

    # Arithmetic that the standard lacks. Each function works along the last axis, or the last two.

    def stop_gradient(self, array: Array) -> Array:
        return array

    def column(self, table: Array, position: int) -> Array:
        return table[:, position]

    def norm(self, array: Array, p: float) -> Array:
        """The p-norm, whose gradient at 0 is 0."""
        return self.linalg.vector_norm(array, ord=p, axis=-1)

    @abstractmethod
    def split_columns(self, table: Array, widths: list[int]) -> Sequence[Array]:
        """The parts share no memory, so each can be changed in place."""

    @abstractmethod
    def sparse_product(
        self, table: Array, targets: Array, sources: Array, values: Array, width: int
    ) -> Array:
        """A table of this width, with `values[k]` times column `sources[k]` added into `targets[k]`."""

    @abstractmethod
    def cumulative_max(self, array: Array) -> Array: ...

    @abstractmethod
    def logsumexp(self, array: Array) -> Array: ...

    @abstractmethod
    def normal_cdf(self, array: Array) -> Array: ...

    @abstractmethod
    def inverse(self, matrices: Array) -> Array:
        """The result for a singular matrix is not finite."""

    @abstractmethod
    def cholesky(self, matrices: Array) -> Array:
        """The result for a matrix that is not positive definite has NaN."""
