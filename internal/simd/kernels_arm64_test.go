package simd

var kernels = []kernel{{name: "crc32x", flag: &useCRC}}
