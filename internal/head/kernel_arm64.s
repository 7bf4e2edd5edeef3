#include "textflag.h"

// Go's assembler lacks these two instructions, so they are encoded here from register numbers.
// SDOT adds to each lane of d the dot product of n's four bytes there with the four bytes in lane i of m.
#define SDOT(d, n, m, i) WORD $(0x4f80e000 | (((i)&1)<<21) | (((i)>>1)<<11) | ((m)<<16) | ((n)<<5) | (d))
#define SMAX(d, n, m) WORD $(0x4ea06400 | ((m)<<16) | ((n)<<5) | (d))

// ROW multiplies one row's step by the strip's, in V24 to V27, into the four registers from sum on.
#define ROW(sum, m, i) SDOT(sum, 24, m, i); SDOT(sum+1, 25, m, i); SDOT(sum+2, 26, m, i); SDOT(sum+3, 27, m, i)

// RAISE raises V0 to V3 to the four registers from sum on.
#define RAISE(sum) SMAX(0, 0, sum); SMAX(1, 1, sum+1); SMAX(2, 2, sum+2); SMAX(3, 3, sum+3)

#define ZERO(a, b, c, d) VMOVI $0, a.B16; VMOVI $0, b.B16; VMOVI $0, c.B16; VMOVI $0, d.B16

// func multiplyDot(maxima []tileMaxima, packed []byte, weights []int8)
TEXT ·multiplyDot(SB), NOSPLIT, $0-72
	MOVD maxima_base+0(FP), R0
	MOVD weights_base+48(FP), R1
	MOVD weights_len+56(FP), R2
	ADD  R1, R2, R3                 // the end of the tile
	LSR  $2, R2                     // bytes in a strip

strip:
	MOVD packed_base+24(FP), R5
	MOVD maxima_len+8(FP), R6
	MOVD R0, R7
	ADD  R1, R2, R8                 // the end of the strip

group:
	ZERO(V0, V1, V2, V3); ZERO(V4, V5, V6, V7); ZERO(V8, V9, V10, V11)
	ZERO(V12, V13, V14, V15); ZERO(V16, V17, V18, V19); ZERO(V20, V21, V22, V23)
	MOVD R1, R9

step:
	VLD1.P 64(R9), [V24.B16, V25.B16, V26.B16, V27.B16]
	VLD1.P 16(R5), [V28.B16]
	VLD1.P 8(R5), [V29.B8]
	ROW(0, 28, 0); ROW(4, 28, 1); ROW(8, 28, 2); ROW(12, 28, 3); ROW(16, 29, 0); ROW(20, 29, 1)
	CMP    R8, R9
	BLO    step

	RAISE(4); RAISE(8); RAISE(12); RAISE(16); RAISE(20)
	VST1 [V0.S4, V1.S4, V2.S4, V3.S4], (R7)
	ADD  $256, R7
	SUBS $1, R6
	BNE  group

	ADD  $64, R0
	MOVD R8, R1
	CMP  R3, R1
	BLO  strip
	RET
