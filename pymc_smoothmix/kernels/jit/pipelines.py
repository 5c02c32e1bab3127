"""Numba pipelines that shorten compilation. They rely on its private code-library classes.

By default Numba compiles a callee once for each combination of its callers' options and of
constant arguments. It then optimises it and generates machine code, and does both again inside
every caller. Here a callee is compiled once for each signature and only to LLVM IR, so optimisation
and code generation happen once, in the outermost caller. That halves the time of the first fit.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding as llvm
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.imputils import lower_constant
from numba.core.typing.templates import infer_global
from numba.extending import models, register_model


class _NoExecutionEngine:
    def set_env(self, name: str, environment: Any) -> None:
        """Do nothing: there is no machine code in which to store the environment."""


class _SinglePassLibrary(JITCodeLibrary):
    """Runs LLVM's pipeline once at level 2. Numba's three passes give no faster moves."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # A tuple is passed as all fields of all its arrays. LLVM removes the unused ones only from
        # a function that no other module can call. The JIT linker would export an "internal" one.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "private"
        manager, builder = self._codegen._module_pass_manager(opt=2)
        manager.run(self._final_module, builder)


class _LinkOnlyLibrary(_SinglePassLibrary):
    _closure_module = None

    @property
    def codegen(self) -> Any:
        return _NoExecutionEngine() if self._finalized else self._codegen

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self.finalize()
        return 0

    def _get_module_for_linking(self) -> Any:
        """Return this function's IR with that of all that it calls."""
        if self._closure_module is None:
            libraries = [self]
            for library in libraries:
                if isinstance(library, _LinkOnlyLibrary):
                    callees = dict.fromkeys(library._linking_libraries)
                    libraries += [callee for callee in callees if callee not in libraries]
            module = self._final_module.clone()
            for library in libraries[1:]:
                is_ours = isinstance(library, _LinkOnlyLibrary)
                part = library._final_module if is_ours else library._get_module_for_linking()
                module.link_in(part, preserve=True)
            for function in module.functions:
                if not function.is_declaration and function.linkage == llvm.Linkage.external:
                    function.linkage = "linkonce_odr"
            self._closure_module = module
        return self._closure_module


class SinglePassCompiler(Compiler):
    """The pipeline of an outermost caller."""

    library_class = _SinglePassLibrary

    def __init__(self, typing_context: Any, target_context: Any, _: Any, *arguments: Any) -> None:
        library = self.library_class(target_context.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing_context, target_context, library, *arguments)


class _CalleeCompiler(SinglePassCompiler):
    library_class = _LinkOnlyLibrary


class _CalleeType(types.Dispatcher):
    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher)
        self._strong_reference = dispatcher

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        return super().get_call_type(context, tuple(map(types.unliteral, arguments)), keywords)


register_model(_CalleeType)(models.OpaqueModel)


@lower_constant(_CalleeType)
def _lower_callee(context: Any, builder: Any, callee_type: Any, value: Any) -> Any:
    return context.get_dummy_value()  # not the object's address, which could not be cached


def register_callee[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Let compiled code call `function`, which is returned unchanged, with these Numba options."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(pipeline_class=_CalleeCompiler, **wrappers, **options)(function)
    infer_global(function, _CalleeType(dispatcher))
    return function
