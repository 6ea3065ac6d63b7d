algorithm_sources = files(
  'balance.cpp',
  'blocked.cpp',
  'classic.cpp',
  'convert.cpp',
  'gathering.cpp',
  'parallel.cpp',
  'part.cpp',
  'small.cpp',
  'strassen.cpp',
  'tiles.cpp',
)
