dispatch_sources = files(
  'blocks.cpp',
  'fast.cpp',
  'lookup.cpp',
  'method.cpp',
  'multiply.cpp',
  'parameters.cpp',
  'problem.cpp',
  'routes.cpp',
  'schedule.cpp',
  'shape.cpp',
  'sharing.cpp',
)
