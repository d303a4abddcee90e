"""What an export checks so that it keeps working, and how to say that it need not."""

import dataclasses
import re

# The custom calls whose meaning later releases of jaxlib keep.
_LAPACK = "potrf|geqrf|orgqr|ungqr|syevd|heevd|geev|gesdd|getrf|sytrd|hetrd|gehrd|gees|trsm|gtsv"
_SOLVERS = "getrf|geqrf|orgqr|potrf|syevd|gesvd|gesvdj|gesdd|sytrd"
_STABLE = re.compile(
    rf"lapack_[sdcz]({_LAPACK})_ffi|(cu|hip)solver_({_SOLVERS})_ffi|cusparse_gtsv2_ffi"
    r"|(cu|hip)_(lu_pivots_to_permutation|threefry2x32_ffi)|(cpu|cu|hip)_(di|l)gamma_ffi"
    r"|Eigh|Qr|LuDecomposition|ProductOfElementaryHouseholderReflectors|ApproxTopK"
    r"|Sharding|SPMD(FullToShard|ShardToFull)Shape|AllocateBuffer|annotate_device_placement"
    r"|tpu_custom_call|mosaic_gpu_v2|shape_assertion|stablehlo\.dynamic_\w+"
)


def is_stable(target: str) -> bool:
    return bool(_STABLE.fullmatch(target))


@dataclasses.dataclass(frozen=True, repr=False)
class DisabledSafetyCheck:
    """A check that `export`, and calls of its result, are to leave out.

    Make one with `platform` or with `custom_call`.
    """

    _target: str | None

    @classmethod
    def platform(cls) -> "DisabledSafetyCheck":
        """Let the function run on a platform that it was not exported for."""
        return cls(None)

    @classmethod
    def custom_call(cls, target_name: str) -> "DisabledSafetyCheck":
        """Allow the custom call `target_name`, which whoever runs the function must provide."""
        return cls(target_name)

    def is_custom_call(self) -> str | None:
        """The target of the custom call that this allows, if it allows one."""
        return self._target

    def __repr__(self) -> str:
        return "platform" if self._target is None else f"custom_call:{self._target}"
