/* The engine's whole interface. cffi reads this file too: keep it to plain C declarations. */
#pragma once
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif

/* ---- Problems ---- */

typedef enum {
    TUNED_BOOL,
    TUNED_INT8,
    TUNED_UINT8,
    TUNED_INT16,
    TUNED_UINT16,
    TUNED_INT32,
    TUNED_UINT32,
    TUNED_INT64,
    TUNED_UINT64,
    TUNED_FLOAT16,
    TUNED_FLOAT32,
    TUNED_FLOAT64,
    TUNED_COMPLEX64,
    TUNED_COMPLEX128
} tuned_dtype;

typedef enum { TUNED_MODE_ACCURATE, TUNED_MODE_FAST, TUNED_MODE_REPRODUCIBLE } tuned_mode;

typedef enum {
    TUNED_LAYOUT_C, /* contiguous rows */
    TUNED_LAYOUT_F, /* contiguous columns */
    TUNED_LAYOUT_S, /* any other view, such as one with padded rows */
    TUNED_LAYOUT_G, /* b only: a's own transpose */
    TUNED_LAYOUT_B  /* b only: one matrix shared by the stack */
} tuned_layout;

enum { TUNED_WOVEN_ROWS = 1, TUNED_WOVEN_COLUMNS };

/* How a matrix holds its elements. All zeros is the product's dtype, in native byte order. */
typedef struct {
    uint8_t is_cast;    /* whether they have this other dtype: */
    uint8_t dtype;      /* else 0. No cast goes to a lower kind: bool, integer, real, complex. */
    uint8_t is_swapped; /* whether their bytes are in the other order; never for one byte */
    /* For the engine's own calls: each two rows, or columns, are the real and imaginary parts of
       one complex line, and their stride is half of that between such lines. */
    uint8_t is_woven;
} tuned_storage;

typedef struct {
    int64_t batch, m, n, k;
    tuned_dtype dtype;
    tuned_layout layout_a, layout_b;
    tuned_mode mode;
    int32_t threads;                    /* the thread limit */
    tuned_storage a_storage, b_storage; /* only their dtypes */
} tuned_problem;

typedef enum {
    TUNED_KIND_TINY,
    TUNED_KIND_VECTOR,
    TUNED_KIND_STACK,
    TUNED_KIND_MEDIUM,
    TUNED_KIND_LARGE,
    TUNED_KIND_TALL_ROWS,    /* m or n is long; the big operand is contiguous along k */
    TUNED_KIND_TALL_COLUMNS, /* m or n is long; the big operand is contiguous along that side */
    TUNED_KIND_DEEP,         /* k is long */
    TUNED_KIND_SHALLOW       /* k is short and the result is big */
} tuned_kind;

typedef struct {
    tuned_dtype dtype; /* float32, float64, int32 or int64: the others inherit from these */
    tuned_kind kind;
} tuned_class;

tuned_class tuned_classify(const tuned_problem* problem);

/* ---- Plans ---- */

typedef enum {
    TUNED_ALGORITHM_STANDARD,
    TUNED_ALGORITHM_TILED,
    TUNED_ALGORITHM_RECURSIVE,
    TUNED_ALGORITHM_PACKED,
    TUNED_ALGORITHM_DIRECT,
    TUNED_ALGORITHM_NUMPY
} tuned_algorithm;

/* A field that holds this is left to the engine, which derives it for each call. */
enum { TUNED_LEFT_OUT = -1 };

/* tuned_parameters() gives each field's range and meaning. */
typedef struct {
    int32_t algorithm;
    int32_t tile, cutoff, leaf;
    int32_t mr, nr, mc, kc, nc;
    int32_t prefetch_a, prefetch_b, prefetch_l2, prefetch_c;
    int32_t form, pack, prefetch_next, prefetch_into, prefetch_when;
    int32_t thread_work, split, parts;
    int32_t narrow_from;
    int32_t strassen_cutoff, strassen_depth, paired;
} tuned_plan;

typedef enum {
    TUNED_SCOPE_ALWAYS,
    TUNED_SCOPE_THREADS,  /* matters only with a thread limit above one */
    TUNED_SCOPE_INTEGERS, /* matters only for 32- and 64-bit integers */
    TUNED_SCOPE_STRASSEN  /* matters for big products: of those integers, or in fast mode */
} tuned_scope;

typedef struct {
    const char* name; /* the field of tuned_plan */
    const char* meaning;
    const char* choices; /* names of the values 0, 1, ... between spaces; empty for a number */
    int32_t low, high;   /* every value in this range is valid, in any combination */
    int32_t search_low, search_high; /* the part of it that is worth searching */
    int32_t logarithmic;             /* whether ratios matter more than differences */
    int32_t classic;                 /* the hand-picked value, or TUNED_LEFT_OUT */
    uint32_t algorithms;             /* bit i is set if algorithm i reads it */
    tuned_scope scope;
} tuned_parameter;

/* Ends with an entry whose name is NULL. */
const tuned_parameter* tuned_parameters(void);

typedef struct {
    int32_t mr, nr;
} tuned_tile;

/* Lists up to `room` of the tile shapes that fill the registers, and returns how many there are.
   A plan's mr and nr are upper bounds, so other values run too. */
int32_t tuned_tiles(tuned_dtype dtype, tuned_tile* tiles, int32_t room);

/* ---- The host ---- */

typedef enum { TUNED_ISA_BASELINE, TUNED_ISA_NEON, TUNED_ISA_AVX2, TUNED_ISA_AVX512 } tuned_isa;

typedef struct {
    tuned_isa isa;           /* the one in use: the best that the host has, within TUNED_ISA */
    int32_t vnni;            /* whether `isa` comes with its integer dot-product instructions */
    int32_t separate_adders; /* whether additions run beside a full load of multiply-adds */
    int32_t numpy_on_accelerate;
    int64_t l1_bytes, l2_bytes, l3_bytes; /* data caches; the smallest, where cores differ */
    int32_t cores_per_cache; /* physical cores that share a last-level cache and a NUMA node */
    char name[64];           /* for people */
    char identity[256];      /* the CPU type: the same on every core, under any affinity or quota */
} tuned_host;

const tuned_host* tuned_this_host(void);

/* Switches kernels, while no product runs. Returns 0 if the host cannot execute `isa`. */
int32_t tuned_use_isa(tuned_isa isa);

/* The most threads that a product started now may use. */
int32_t tuned_thread_limit(void);

/* Holds the thread limit of the whole process to `most`. 0 lifts the cap. */
void tuned_cap_threads(int32_t most);

/* The bytes of memory that this process's control group may use, or INT64_MAX. */
int64_t tuned_memory_limit(void);

/* Makes the thread limit follow the BLAS of the library that holds this address. */
void tuned_follow_blas(const void* address_in_numpy);

/* ---- Coefficients ---- */

/* How `tune` finds a coefficient. It leaves a preset one, as no product's time depends on that. */
typedef enum { TUNED_SEARCHED, TUNED_MEASURED, TUNED_PRESET } tuned_finding;

/* A number of the cost model that depends on the CPU. */
typedef struct {
    const char *name, *unit, *meaning;
    double low, high; /* every value in this range is valid, in any combination */
    tuned_finding found;
    double defaults[4]; /* by tuned_isa */
} tuned_coefficient;

/* Ends with an entry whose name is NULL. An array of values has this order, and holds NaN for
   those that are left to their defaults. NULL leaves them all. */
const tuned_coefficient* tuned_coefficients(void);

/* ---- Profiles ---- */

typedef enum {
    TUNED_SOURCE_DEFAULT,
    TUNED_SOURCE_SHIPPED,
    TUNED_SOURCE_TUNED,
    TUNED_SOURCE_GIVEN /* the call brought its own plan */
} tuned_source;

typedef struct {
    tuned_problem problem; /* a class's entry reads only dtype, mode and threads */
    int32_t kind;          /* a tuned_kind, or TUNED_LEFT_OUT for exactly this problem */
    tuned_source source;   /* tuned entries come before shipped ones */
    tuned_plan plan;
    int64_t least[4]; /* zeros, or the batch, m, n and k from which it serves up to its problem's */
} tuned_entry;

typedef enum {
    TUNED_DONE,
    TUNED_USE_NUMPY, /* nothing was written: the plan hands this product to NumPy */
    TUNED_INVALID_PLAN,
    TUNED_NO_MEMORY,
    TUNED_INTERRUPTED
} tuned_status;

/* Replaces the plans and coefficients that decide calls. Safe beside running products. */
tuned_status tuned_install(const tuned_entry* entries, int64_t count, const double* coefficients);

/* ---- Products ---- */

/* Strides are in bytes and may be negative or zero. Elements need not be aligned. */
typedef struct {
    char* data;
    int64_t row_stride, column_stride;
} tuned_matrix;

typedef struct {
    int64_t size, a_stride, b_stride, c_stride;
} tuned_axis;

enum { TUNED_MOST_AXES = 64 };

/* c = alpha * a @ b + beta * c, for each index of the stack's axes. Any size may be zero.
   No element of c shares memory with another, or with a or b. */
typedef struct {
    tuned_dtype dtype; /* that is computed in */
    tuned_mode mode;
    int64_t m, n, k;
    tuned_matrix a, b, c;
    const tuned_axis* axes; /* outermost first */
    int32_t axis_count;
    int32_t threads; /* a thread limit to use in place of the host's, or 0 */
    /* One element of dtype each, but float32 for float16. NULL stands for 1 and for 0.
       With alpha 0, a and b are not read; with beta 0, c is not read. */
    const void *alpha, *beta;
    const tuned_plan* plan; /* or NULL, to look one up */
    /* If not NULL, asked on the calling thread a few times a second; non-zero ends the product.
       It may start products of its own. */
    int32_t (*interrupted)(void* context);
    void* context;
    /* a and b are cast to dtype as they are read, and c from it as it is written. */
    tuned_storage a_storage, b_storage, c_storage;
} tuned_call;

/* Floating-point flags raised on any thread are left raised on the calling one. */
tuned_status tuned_multiply(const tuned_call* call);

/* The problem that a call poses, as a workload file would list it. `threads` is the call's. */
tuned_problem tuned_problem_of(const tuned_call* call);

/* Whether an array has left the caches, by the time that a few of its bytes take. No size is 0. */
int32_t tuned_comes_from_memory(const char* data, int32_t axes, const int64_t* sizes,
                                const int64_t* strides, uint32_t seed);

/* ---- Decisions ---- */

typedef enum {
    TUNED_PATH_NUMPY,
    TUNED_PATH_EMPTY,    /* there is nothing to multiply: the result is at most scaled */
    TUNED_PATH_TINY,     /* straight to the kernels */
    TUNED_PATH_GATHERED, /* a stack of small matrices, by kernels of its own */
    TUNED_PATH_BLOCKED,
    TUNED_PATH_FAST /* Strassen's recursion, paired rows, or both */
} tuned_path;

typedef struct {
    int64_t stack, depth, rows, columns;
} tuned_ways;

typedef struct {
    tuned_class problem_class;
    tuned_source source;
    int32_t exact;      /* whether the entry was for exactly this problem */
    tuned_plan plan;    /* with a value for each parameter that the path reads */
    const char* reason; /* why a default hands the product to NumPy, else empty */

    /* The schedule. Of these, tuned_look_up sets none. */
    tuned_path path;
    const char* kernels; /* the type that they compute in */
    int32_t threads;
    int32_t team_size;   /* threads that share packed panels */
    tuned_ways grid;     /* threads along each dimension of what the kernels compute */
    int32_t transposes;  /* whether that is the result's transpose */
    int32_t mirrors;     /* whether it is only one triangle */
    int64_t chain, slab; /* steps of k in a register, and entries of k in a partial result */
    int64_t lead;     /* of prefetching: bytes in streams of b, or matrices in a gathered stack */
    double cold_load; /* nanoseconds from which an operand counts as cold, or 0 if none is timed */
    double seconds;   /* by the cost model; 0 for a tiny product */
} tuned_decision;

/* The installed profile's answer for a problem, with nothing derived. */
tuned_decision tuned_look_up(const tuned_problem* problem);

/* What tuned_multiply would do. It reads a and b if their entries bear on that. */
tuned_status tuned_decide(const tuned_call* call, tuned_decision* decision);

/* The same on any machine, for entries of the widest and most ordinary kind. Reads no element.
   NULL stands for this host, and for the installed coefficients. */
tuned_status tuned_decide_on(const tuned_call* call, const tuned_host* host,
                             const double* coefficients, tuned_decision* decision);

/* The same if the call's plan were the only entry of a profile. */
tuned_status tuned_decide_as_entry(const tuned_call* call, const tuned_host* host,
                                   const double* coefficients, tuned_decision* decision);

/* ---- Contractions ---- */

/* Elements need not be aligned. */
typedef struct {
    char* data;
    /* In bytes, one for each index of the contraction: 0 for an index that it lacks or is broadcast
       along, and the sum of the axes' strides for a diagonal. */
    const int64_t* strides;
    tuned_dtype dtype;  /* an operand's casts safely to the result's */
    int32_t conjugated; /* operands only */
    /* Bit i may be set if it has index i. Only a stride of 0 needs it, and only in reproducible
       mode, where a broadcast view then gives the bits of its copy. */
    uint64_t indices;
} tuned_tensor;

enum { TUNED_MOST_OPERANDS = 64 };

/* result = the product of the operands, summed over each index that the result lacks.
   The result is not empty. No element of it shares memory with another, or with an operand.
   float16 is summed in float32 and rounded once, and bool is an OR of ANDs. */
typedef struct {
    tuned_mode mode;
    int32_t index_count;   /* 0 to TUNED_MOST_AXES */
    int32_t operand_count; /* 1 to TUNED_MOST_OPERANDS */
    const int64_t* sizes;  /* of the indices */
    const tuned_tensor* operands;
    tuned_tensor result;
    /* operand_count - 1 pairs to multiply, or NULL for left to right. The operands are numbered
       from 0, and the product of pair i is number operand_count + i. Each is used once. */
    const int32_t* path;
    /* The most elements of a temporary, or 0 for those of the biggest operand or the result, but
       at least 4096. Any path keeps to it, as indices are worked through in pieces. */
    int64_t temporary_limit;
    /* As in tuned_call, for every step. A plan that names NumPy counts as none. */
    int32_t threads;
    const tuned_plan* plan;
    int32_t (*interrupted)(void* context);
    void* context;
} tuned_contraction;

/* Never TUNED_USE_NUMPY. Flags are left raised as by tuned_multiply, so the overflow flag tells
   whether this order of products and sums made an infinity out of finite entries. */
tuned_status tuned_contract(const tuned_contraction* contraction);

typedef struct {
    tuned_problem problem; /* the product that one piece of it amounts to */
    int64_t pieces;        /* how many times that runs */
    int32_t follows_plans; /* if not, it runs in loops that no plan or profile entry bears on */
    tuned_decision decision;
} tuned_step;

/* Lists up to `room` of the steps that tuned_contract would take, and sets `count` to how many
   there are: at most twice the operands. Reads no element. */
tuned_status tuned_steps_of(const tuned_contraction* contraction, tuned_step* steps, int32_t room,
                            int32_t* count);

#ifdef __cplusplus
}
#endif
