package simd

var kernels = []kernel{
	{name: "vpclmulqdq", flag: &useWideCLMUL},
	{name: "pclmulqdq", flag: &useCLMUL},
}
