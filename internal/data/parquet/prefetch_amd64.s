#include "textflag.h"

// func prefetch(base *byte, offset int)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVQ       base+0(FP), AX
	ADDQ       offset+8(FP), AX
	PREFETCHT0 (AX)
	RET
