runtime_sources = files(
  'blas.cpp',
  'cpu.cpp',
  'host.cpp',
  'interrupt.cpp',
  'openblas_hush.cpp',
  'pool.cpp',
  'scratch.cpp',
  'settings.cpp',
  'text.cpp',
  'thread_limit.cpp',
  'worker.cpp',
)
subdir('system')
runtime_sources += system_sources
