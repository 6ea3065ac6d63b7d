binding_sources = files(
  'dtypes.cpp',
  'gemm.cpp',
  'geometry.cpp',
  'intercept.cpp',
  'launch.cpp',
  'module.cpp',
  'multiply.cpp',
  'overlap.cpp',
  'product.cpp',
  'recording.cpp',
  'request.cpp',
  'subclasses.cpp',
)

# Type checkers take the stub of an installed top-level module only from a package of this name.
install_data(
  '_tuned_engine.pyi',
  rename: '__init__.pyi',
  install_dir: python.get_install_dir() / '_tuned_engine-stubs',
  install_tag: 'python-runtime',
)
