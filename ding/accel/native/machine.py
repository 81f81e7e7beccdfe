"""The processor that code is made for, and LLVM's compiler for it."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import llvmlite.binding as llvm
import torch


@dataclass(frozen=True)
class Machine:
    """In LLVM's names."""

    triple: str
    cpu: str = ""
    features: str = ""  # such as "+avx2,+fma"

    @classmethod
    @cache
    def host(cls) -> "Machine":
        return cls(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())

    @cached_property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512bw" in features else 32 if "+avx" in features else 16

    @property
    def registers(self) -> int:
        return 32 if self.vector_bytes == 64 or not self.triple.startswith("x86") else 16

    def lanes(self, dtype: torch.dtype = torch.float32) -> int:
        return self.vector_bytes // max(dtype.itemsize, 4)

    def compiler(self) -> Any:
        """LLVM's target machine. The code that it is given is already in its final shape, so no other pass runs."""
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        return llvm.Target.from_triple(self.triple).create_target_machine(self.cpu, self.features, opt=1, jit=True)

    def load(self, source: str, names: list[str]) -> list[int]:
        """Compile a module, and return the addresses of these functions. They stay for as long as the process does."""
        module = llvm.parse_assembly(source)
        module.triple = self.triple
        module.verify()
        self._engine.add_module(module)
        self._engine.finalize_object()
        return [self._engine.get_function_address(name) for name in names]

    @cached_property
    def _engine(self) -> Any:
        llvm.check_jit_execution()  # it raises where the system forbids memory that can be run
        return llvm.create_mcjit_compiler(llvm.parse_assembly(""), self.compiler())
