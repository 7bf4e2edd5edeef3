// Each function does what its namesake in kernel.go does. Widths are multiples of 8.

#include "go_asm.h"
#include "textflag.h"

// FOLD combines the eight floats of y, whose lower half is x, into the first. It overwrites X15.
#define FOLD(op, y, x) \
	VEXTRACTF128 $1, y, X15; \
	op           X15, x, x;  \
	VMOVHLPS     x, x, X15;  \
	op           X15, x, x;  \
	VMOVSHDUP    x, X15;     \
	op           X15, x, x

// func measureAVX2(row, centre, spread []float32) (peak, squares float32)
TEXT ·measureAVX2(SB), NOSPLIT, $0-80
	MOVQ     row_base+0(FP), SI
	MOVQ     row_len+8(FP), CX
	MOVQ     centre_base+24(FP), R8
	MOVQ     spread_base+48(FP), R9
	VPCMPEQD Y3, Y3, Y3
	VPSRLD   $1, Y3, Y3             // all but the sign bit
	VXORPS   Y0, Y0, Y0
	VXORPS   Y1, Y1, Y1
	XORQ     AX, AX

next:
	VMOVUPS (SI)(AX*4), Y2
	VSUBPS  (R8)(AX*4), Y2, Y2
	VMULPS  (R9)(AX*4), Y2, Y2
	VANDPS  Y3, Y2, Y2
	VMAXPS  Y2, Y0, Y0
	VFMADD231PS Y2, Y2, Y1
	ADDQ    $8, AX
	CMPQ    AX, CX
	JLT     next

	FOLD(VMAXPS, Y0, X0)
	FOLD(VADDPS, Y1, X1)
	VMOVSS X0, peak+72(FP)
	VMOVSS X1, squares+76(FP)
	VZEROUPPER
	RET

// func roundAVX2(to []byte, row, centre, spread []float32, scale float32, zero int32) (slip float32)
TEXT ·roundAVX2(SB), NOSPLIT, $0-108
	MOVQ         to_base+0(FP), DI
	MOVQ         row_base+24(FP), SI
	MOVQ         row_len+32(FP), CX
	MOVQ         centre_base+48(FP), R8
	MOVQ         spread_base+72(FP), R9
	VBROADCASTSS scale+96(FP), Y4
	VBROADCASTSS zero+100(FP), Y5
	VXORPS       Y0, Y0, Y0
	XORQ         AX, AX

next:
	VMOVUPS      (SI)(AX*4), Y1
	VSUBPS       (R8)(AX*4), Y1, Y1
	VMULPS       (R9)(AX*4), Y1, Y1
	VMULPS       Y4, Y1, Y1
	VCVTPS2DQ    Y1, Y2
	VCVTDQ2PS    Y2, Y3
	VSUBPS       Y3, Y1, Y1
	VFMADD231PS  Y1, Y1, Y0
	VPADDD       Y5, Y2, Y2
	VPACKUSDW    Y2, Y2, Y2
	VPACKUSWB    Y2, Y2, Y2         // each half now starts with one step's four bytes
	VEXTRACTI128 $1, Y2, X3
	VMOVD        X2, (DI)
	VMOVD        X3, 24(DI)
	ADDQ         $48, DI
	ADDQ         $8, AX
	CMPQ         AX, CX
	JLT          next

	FOLD(VADDPS, Y0, X0)
	VMOVSS X0, slip+104(FP)
	VZEROUPPER
	RET

// LARGEST stores the largest of six rows' sums as the group's.
#define LARGEST(at, a, b, c, d, e, f) \
	VPMAXSD b, a, a; \
	VPMAXSD d, c, c; \
	VPMAXSD f, e, e; \
	VPMAXSD c, a, a; \
	VPMAXSD e, a, a; \
	VMOVUPS a, at(DI)

#define ZERO_Y(a, b) VPXOR a, a, a; VPXOR b, b, b

// ROW_AVX2 multiplies one row's step by a strip's, in Y12 and Y13. Sixteen registers leave the ones in memory.
#define ROW_AVX2(at, a, b) \
	VPBROADCASTD at(SI), Y14;      \
	VPMADDUBSW   Y12, Y14, Y15;    \
	VPMADDUBSW   Y13, Y14, Y14;    \
	VPMADDWD     (R12), Y15, Y15;  \
	VPMADDWD     (R12), Y14, Y14;  \
	VPADDD       Y15, a, a;        \
	VPADDD       Y14, b, b

DATA ones<>+0(SB)/8, $0x0001000100010001
DATA ones<>+8(SB)/8, $0x0001000100010001
DATA ones<>+16(SB)/8, $0x0001000100010001
DATA ones<>+24(SB)/8, $0x0001000100010001
GLOBL ones<>(SB), RODATA|NOPTR, $32

// func multiplyAVX2(maxima []tileMaxima, packed []byte, weights []int8)
TEXT ·multiplyAVX2(SB), NOSPLIT, $0-72
	MOVQ maxima_base+0(FP), R8
	MOVQ weights_base+48(FP), R9
	MOVQ weights_len+56(FP), R10
	LEAQ (R9)(R10*1), R13           // the end of the tile
	SHRQ $2, R10                    // bytes in a strip
	LEAQ ones<>(SB), R12

strip:
	MOVQ packed_base+24(FP), SI
	MOVQ maxima_len+8(FP), BX
	MOVQ R8, DI
	LEAQ (R9)(R10*1), CX            // the end of the strip

group:
	ZERO_Y(Y0, Y1); ZERO_Y(Y2, Y3); ZERO_Y(Y4, Y5)
	ZERO_Y(Y6, Y7); ZERO_Y(Y8, Y9); ZERO_Y(Y10, Y11)
	MOVQ R9, AX
	PCALIGN $32

step:
	VMOVDQU    (AX), Y12
	VMOVDQU    32(AX), Y13
	PREFETCHT1 (AX)(R10*1)
	ROW_AVX2(0, Y0, Y1)
	ROW_AVX2(4, Y2, Y3)
	ROW_AVX2(8, Y4, Y5)
	ROW_AVX2(12, Y6, Y7)
	ROW_AVX2(16, Y8, Y9)
	ROW_AVX2(20, Y10, Y11)
	ADDQ       $24, SI
	ADDQ       $64, AX
	CMPQ       AX, CX
	JCS        step

	LARGEST(0, Y0, Y2, Y4, Y6, Y8, Y10)
	LARGEST(32, Y1, Y3, Y5, Y7, Y9, Y11)
	ADDQ $256, DI
	DECQ BX
	JNZ  group

	ADDQ $64, R8
	MOVQ CX, R9
	CMPQ R9, R13
	JCS  strip
	VZEROUPPER
	RET

#define ZERO_Z(a, b, c, d) VPXORD a, a, a; VPXORD b, b, b; VPXORD c, c, c; VPXORD d, d, d

// ROW_VNNI multiplies one row's step by the four strips', in Z24 to Z27.
#define ROW_VNNI(at, a, b, c, d) \
	VPBROADCASTD at(SI), Z28; \
	VPDPBUSD     Z24, Z28, a; \
	VPDPBUSD     Z25, Z28, b; \
	VPDPBUSD     Z26, Z28, c; \
	VPDPBUSD     Z27, Z28, d

// func multiplyVNNI(maxima []tileMaxima, packed []byte, weights []int8)
TEXT ·multiplyVNNI(SB), NOSPLIT, $0-72
	MOVQ maxima_base+0(FP), DI
	MOVQ maxima_len+8(FP), BX
	MOVQ packed_base+24(FP), SI
	MOVQ weights_base+48(FP), R9
	MOVQ weights_len+56(FP), R10
	LEAQ (R9)(R10*1), DX            // walks the next tile, to fetch it from memory meanwhile
	LEAQ (R9)(R10*2), R13           // and stops at its end
	SHRQ $2, R10                    // bytes in a strip
	LEAQ (R10)(R10*2), R11
	LEAQ (R9)(R10*1), CX            // the end of the first strip

group:
	ZERO_Z(Z0, Z1, Z2, Z3); ZERO_Z(Z4, Z5, Z6, Z7); ZERO_Z(Z8, Z9, Z10, Z11)
	ZERO_Z(Z12, Z13, Z14, Z15); ZERO_Z(Z16, Z17, Z18, Z19); ZERO_Z(Z20, Z21, Z22, Z23)
	MOVQ    R9, AX
	CMPQ    DX, R13
	CMOVQCC R9, DX
	CMOVQCC R9, R13
	PCALIGN $64

step:
	VMOVDQU32  (AX), Z24
	VMOVDQU32  (AX)(R10*1), Z25
	VMOVDQU32  (AX)(R10*2), Z26
	VMOVDQU32  (AX)(R11*1), Z27
	PREFETCHT1 (DX)
	PREFETCHT1 64(DX)
	ROW_VNNI(0, Z0, Z1, Z2, Z3)
	ROW_VNNI(4, Z4, Z5, Z6, Z7)
	ROW_VNNI(8, Z8, Z9, Z10, Z11)
	ROW_VNNI(12, Z12, Z13, Z14, Z15)
	ROW_VNNI(16, Z16, Z17, Z18, Z19)
	ROW_VNNI(20, Z20, Z21, Z22, Z23)
	ADDQ       $24, SI
	ADDQ       $128, DX
	ADDQ       $64, AX
	CMPQ       AX, CX
	JCS        step

	LARGEST(0, Z0, Z4, Z8, Z12, Z16, Z20)
	LARGEST(64, Z1, Z5, Z9, Z13, Z17, Z21)
	LARGEST(128, Z2, Z6, Z10, Z14, Z18, Z22)
	LARGEST(192, Z3, Z7, Z11, Z15, Z19, Z23)
	ADDQ $256, DI
	DECQ BX
	JNZ  group
	VZEROUPPER
	RET

// func siftAVX2(maxima []tileMaxima, groups []bounds, terms *termStats, zero int32, floor float32) uint64
TEXT ·siftAVX2(SB), NOSPLIT, $0-72
	MOVQ         terms+48(FP), DI
	VBROADCASTSS zero+56(FP), Y9
	VBROADCASTSS floor+60(FP), Y10
	XORQ         AX, AX
	MOVQ         $224, CX           // from the last eight terms to the first

terms:
	VPMULLD termStats_sum(DI)(CX*1), Y9, Y4
	VMOVUPS termStats_unit(DI)(CX*1), Y5
	VMOVUPS termStats_base(DI)(CX*1), Y6
	VMOVUPS termStats_length(DI)(CX*1), Y7
	VMOVUPS termStats_slip(DI)(CX*1), Y8
	VMOVAPS Y10, Y11                // the largest bound so far
	MOVQ    maxima_base+0(FP), SI
	MOVQ    groups_base+24(FP), BX
	MOVQ    groups_len+32(FP), DX

group:
	VPSUBD       (SI)(CX*1), Y4, Y0 // the product's negative
	VCVTDQ2PS    Y0, Y0
	VMULPS       Y5, Y0, Y0
	VBROADCASTSS bounds_slip(BX), Y1
	VBROADCASTSS bounds_length(BX), Y2
	VBROADCASTSS bounds_unit(BX), Y3
	VFMADD213PS  Y6, Y7, Y1
	VFMADD231PS  Y2, Y8, Y1
	VFNMADD231PS Y0, Y3, Y1
	VMAXPS       Y1, Y11, Y11
	ADDQ         $256, SI
	ADDQ         $bounds__size, BX
	DECQ         DX
	JNZ          group

	VCMPPS    $0x1e, Y10, Y11, Y11  // greater than
	VMOVMSKPS Y11, DX
	SHLQ      $8, AX
	ORQ       DX, AX
	SUBQ      $32, CX
	JGE       terms

	MOVQ AX, ret+64(FP)
	VZEROUPPER
	RET

// TERMS loads sixteen terms' part of the bound, and starts their largest bound at the floor, in Z31.
#define TERMS(at, zero, unit, base, length, slip, largest) \
	VPMULLD termStats_sum+at(DI), Z30, zero; \
	VMOVUPS termStats_unit+at(DI), unit;     \
	VMOVUPS termStats_base+at(DI), base;     \
	VMOVUPS termStats_length+at(DI), length; \
	VMOVUPS termStats_slip+at(DI), slip;     \
	VMOVAPS Z31, largest

// RAISE takes in one group, whose slip, length and unit are in Z26 to Z28.
#define RAISE(at, zero, unit, base, length, slip, largest) \
	VPSUBD       at(SI), zero, Z24; \
	VCVTDQ2PS    Z24, Z24;          \
	VMULPS       unit, Z24, Z24;    \
	VMOVAPS      base, Z25;         \
	VFMADD231PS  Z26, length, Z25;  \
	VFMADD231PS  Z27, slip, Z25;    \
	VFNMADD231PS Z28, Z24, Z25;     \
	VMAXPS       Z25, largest, largest

#define ABOVE_FLOOR(largest) VCMPPS $0x1e, Z31, largest, K1; KMOVW K1, DX; SHLQ $16, AX; ORQ DX, AX

// func siftAVX512(maxima []tileMaxima, groups []bounds, terms *termStats, zero int32, floor float32) uint64
TEXT ·siftAVX512(SB), NOSPLIT, $0-72
	MOVQ         maxima_base+0(FP), SI
	MOVQ         groups_base+24(FP), BX
	MOVQ         groups_len+32(FP), CX
	MOVQ         terms+48(FP), DI
	VBROADCASTSS zero+56(FP), Z30
	VBROADCASTSS floor+60(FP), Z31
	TERMS(0, Z0, Z1, Z2, Z3, Z4, Z5)
	TERMS(64, Z6, Z7, Z8, Z9, Z10, Z11)
	TERMS(128, Z12, Z13, Z14, Z15, Z16, Z17)
	TERMS(192, Z18, Z19, Z20, Z21, Z22, Z23)

group:
	VBROADCASTSS bounds_slip(BX), Z26
	VBROADCASTSS bounds_length(BX), Z27
	VBROADCASTSS bounds_unit(BX), Z28
	RAISE(0, Z0, Z1, Z2, Z3, Z4, Z5)
	RAISE(64, Z6, Z7, Z8, Z9, Z10, Z11)
	RAISE(128, Z12, Z13, Z14, Z15, Z16, Z17)
	RAISE(192, Z18, Z19, Z20, Z21, Z22, Z23)
	ADDQ         $256, SI
	ADDQ         $bounds__size, BX
	DECQ         CX
	JNZ          group

	XORQ AX, AX
	ABOVE_FLOOR(Z23); ABOVE_FLOOR(Z17); ABOVE_FLOOR(Z11); ABOVE_FLOOR(Z5)
	MOVQ AX, ret+64(FP)
	VZEROUPPER
	RET

// POINT sets a register to the row after another, or to the last row if there is none.
#define POINT(after, to) \
	LEAQ    (after)(CX*1), to; \
	CMPQ    to, DX;            \
	CMOVQHI DX, to

// func largestDotAVX2(rows, weights []float32) float32, for at most six rows
TEXT ·largestDotAVX2(SB), NOSPLIT, $0-52
	MOVQ rows_base+0(FP), SI
	MOVQ rows_len+8(FP), DX
	MOVQ weights_base+24(FP), DI
	MOVQ weights_len+32(FP), CX
	SHLQ $2, CX
	LEAQ (SI)(DX*4), DX
	SUBQ CX, DX
	POINT(SI, R8); POINT(R8, R9); POINT(R9, R10); POINT(R10, R11); POINT(R11, R12)
	ZERO_Y(Y0, Y1); ZERO_Y(Y2, Y3); ZERO_Y(Y4, Y5)
	XORQ AX, AX

next:
	VMOVUPS     (DI)(AX*1), Y6
	VFMADD231PS (SI)(AX*1), Y6, Y0
	VFMADD231PS (R8)(AX*1), Y6, Y1
	VFMADD231PS (R9)(AX*1), Y6, Y2
	VFMADD231PS (R10)(AX*1), Y6, Y3
	VFMADD231PS (R11)(AX*1), Y6, Y4
	VFMADD231PS (R12)(AX*1), Y6, Y5
	ADDQ        $32, AX
	CMPQ        AX, CX
	JLT         next

	FOLD(VADDPS, Y0, X0); FOLD(VADDPS, Y1, X1); FOLD(VADDPS, Y2, X2)
	FOLD(VADDPS, Y3, X3); FOLD(VADDPS, Y4, X4); FOLD(VADDPS, Y5, X5)
	VMAXSS X1, X0, X0
	VMAXSS X3, X2, X2
	VMAXSS X5, X4, X4
	VMAXSS X2, X0, X0
	VMAXSS X4, X0, X0
	VMOVSS X0, ret+48(FP)
	VZEROUPPER
	RET
