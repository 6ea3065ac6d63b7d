binding_library = static_library(
  'binding',
  'call.cpp',
  'contraction.cpp',
  'contraction_description.cpp',
  'contraction_dtypes.cpp',
  'contraction_orders.cpp',
  'contraction_request.cpp',
  'dtypes.cpp',
  'einsum.cpp',
  'gemm.cpp',
  'geometry.cpp',
  'intercept.cpp',
  'launch.cpp',
  'module.cpp',
  'multiply.cpp',
  'overlap.cpp',
  'recording.cpp',
  'request.cpp',
  'short_sum.cpp',
  'subclasses.cpp',
  # Before 3.14, Python ends a daemon thread at shutdown by unwinding it, from wherever it asks for
  # the GIL. Destructors must not run then, as they would drop references without the GIL.
  cpp_args: '-fno-exceptions',
  include_directories: native_include,
  dependencies: [numpy, python.dependency()],
)

# Type checkers take the stub of an installed top-level module only from a package of this name.
install_data(
  '_tuned_engine.pyi',
  rename: '__init__.pyi',
  install_dir: python.get_install_dir() / '_tuned_engine-stubs',
  install_tag: 'python-runtime',
)
