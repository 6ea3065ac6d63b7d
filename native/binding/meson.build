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
