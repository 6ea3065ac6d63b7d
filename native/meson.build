native_include = include_directories('.')
numpy_include = run_command(
  python, '-c', 'import numpy; print(numpy.get_include())',
  check: true,
).stdout().strip()
numpy = declare_dependency(compile_args: ['-isystem', numpy_include])
system_libraries = [dependency('threads'), dependency('dl')]

fs = import('fs')
kernel_libraries = []
isa_defines = []
algorithm_sources = []
dispatch_sources = []
binding_sources = []
runtime_sources = []
foreach folder : ['kernels', 'algorithms', 'dispatch', 'runtime', 'binding']
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach

cffi_source = custom_target(
  input: ['emit_cffi.py', 'tuned.h'],
  output: 'cffi_module.c',
  command: [python, '@INPUT@', '@OUTPUT@'],
)

engine_sources = (
  algorithm_sources + dispatch_sources + runtime_sources + binding_sources
  + files('module.cpp') + [cffi_source]
)
if fs.exists('binding/_tuned_engine-stubs')
  install_subdir('binding/_tuned_engine-stubs', install_dir: python.get_install_dir(), install_tag: 'python-runtime')
endif
