dispatch_sources = files(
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
