/* Compiler hints: `vec` is LANES doubles in one register. All arithmetic on it is in Cython. */
#if defined(__GNUC__) && LANES != 1
  #ifndef LANES
    #define LANES 2
  #endif
  typedef double vec __attribute__((vector_size(8 * LANES)));
  typedef unsigned long long bits __attribute__((vector_size(8 * LANES)));
  #define EACH(value) ({ vec out; _Pragma("omp simd") for (int l = 0; l < LANES; l++) out[l] = value; out; })
  #define AT(x) (x)[l]
  #define below(a, b) ((bits) ((a) < (b)))
  #define prefetch(address) __builtin_prefetch(address, 0, 2)
  #undef CYTHON_INLINE
  #define CYTHON_INLINE inline __attribute__((always_inline, unused))
#else
  #define LANES 1
  typedef double vec;
  typedef unsigned long long bits;
  #define EACH(value) (value)
  #define AT(x) (x)
  #define prefetch(address) ((void) (address))
  #define below(a, b) (0 - (bits) ((a) < (b)))
#endif
#define lanewise_sqrt(x) EACH(sqrt(AT(x)))
#define lanewise_max(a, b) EACH(AT(a) > AT(b) ? AT(a) : AT(b))
#define lanewise_min(a, b) EACH(AT(a) < AT(b) ? AT(a) : AT(b))
#define splat(x) ((double) (x) - (vec) {0})
