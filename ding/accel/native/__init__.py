"""Compiles a trace to machine code, with LLVM. docs/executors.md lists the stages."""
