# The same sources once for each instruction set. Only they get its compiler flags.
compiler = meson.get_compiler('cpp')
instruction_sets = {'baseline': []}
vnni_flags = {'avx512': '-mavx512vnni', 'avx2': '-mavxvnni'}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx512': ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma', '-mprefer-vector-width=512'],
    'avx2': ['-mavx2', '-mfma'],
  }
elif host_machine.cpu_family() == 'aarch64'
  instruction_sets += {'neon': []}
endif

# Results must not depend on where a compiler chooses to fuse a multiply with an add.
common_flags = ['-ffp-contract=off', '-fno-exceptions']
common_flags += compiler.get_supported_arguments('-fno-tree-loop-distribute-patterns')
# GCC would keep pointers in spare vector registers, and moving them back holds up multiply-adds.
common_flags += compiler.get_supported_arguments(
  '-mtune-ctrl=^inter_unit_moves_from_vec',
)
# Under the sanitizers, these checks make the unrolled loops six times as slow to compile.
# The address sanitizer still checks every access.
common_flags += compiler.get_supported_arguments(
  '-fno-sanitize-address-use-after-scope',
  '-fno-sanitize=pointer-overflow,null,object-size,alignment,vptr,bounds',
)

builds = [
  [
    'round_once',
    ['-DTUNED_ISA=round_once', '-DTUNED_ISA_HEADER="kernels/isa/baseline.h"', '-DTUNED_ROUND_ONCE'],
    ['floats', 'sweeps', 'routes'],
  ],
]
isa_defines = []
foreach isa, flags : instruction_sets
  if isa != 'baseline' and isa not in get_option('isas')
    continue
  endif
  isa_defines += '-DTUNED_HAS_' + isa.to_upper()
  flags += ['-DTUNED_ISA=' + isa, '-DTUNED_ISA_HEADER="kernels/isa/@0@.h"'.format(isa)]
  if isa in vnni_flags and compiler.has_argument(vnni_flags[isa])
    builds += [[isa, flags + vnni_flags[isa], ['vnni']]]
    flags += '-DTUNED_WITH_VNNI'
  endif
  builds += [[isa, flags, ['floats', 'integers', 'fast', 'stacks', 'sweeps', 'narrow_sweeps', 'routes', 'casts']]]
endforeach

kernel_libraries = []
foreach build : builds
  foreach source : build[2]
    # A tile's loop slows by a tenth if the compiler keeps its two pointers in one vector.
    own_flags = source in ['routes', 'casts'] ? [] : ['-fno-tree-slp-vectorize']
    kernel_libraries += static_library(
      build[0] + '_' + source,
      source + '.cpp',
      cpp_args: common_flags + own_flags + build[1],
      include_directories: native_include,
      # The conversions are plain loops, which only this level vectorises.
      override_options: source in ['routes', 'casts'] ? ['optimization=3'] : [],
    )
  endforeach
endforeach
