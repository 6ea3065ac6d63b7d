algorithm_sources = files(
  'blocked.cpp',
  'classic.cpp',
  'convert.cpp',
  'parallel.cpp',
  'part.cpp',
  'small.cpp',
  'tiles.cpp',
)
