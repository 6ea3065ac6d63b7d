system_sources = files('posix.cpp')
if host_machine.system() == 'linux'
  system_sources += files('cgroup.cpp', 'elf.cpp', 'linux.cpp', 'sysfs.cpp')
elif host_machine.system() == 'darwin'
  system_sources += files('macos.cpp')
else
  error('tuned-gemm runs on Linux and macOS, not on', host_machine.system())
endif
