#include "textflag.h"

// In both kernels R0 is the CRC register, R1 the source, R2 the bytes left and R3 any destination.

// func checksum(crc uint32, p []byte) uint32
TEXT ·checksum(SB), NOSPLIT|NOFRAME, $0-36
	MOVBU ·useCRC(SB), R0
	CBZ   R0, plain
	MOVWU crc+0(FP), R0
	MOVD  p_base+8(FP), R1
	MOVD  p_len+16(FP), R2
	MVNW  R0, R0

blocks:
	CMP    $16, R2
	BLO    eight
	LDP.P  16(R1), (R4, R5)
	CRC32X R4, R0
	CRC32X R5, R0
	SUB    $16, R2
	B      blocks

eight:
	TBZ    $3, R2, four
	MOVD.P 8(R1), R4
	CRC32X R4, R0

four:
	TBZ     $2, R2, two
	MOVWU.P 4(R1), R4
	CRC32W  R4, R0

two:
	TBZ     $1, R2, one
	MOVHU.P 2(R1), R4
	CRC32H  R4, R0

one:
	TBZ    $0, R2, done
	MOVBU  (R1), R4
	CRC32B R4, R0

done:
	MVNW R0, R0
	MOVW R0, ret+32(FP)
	RET

plain:
	B ·checksumPlain(SB)

// func copyChecksum(crc uint32, dst, src []byte) uint32
TEXT ·copyChecksum(SB), NOSPLIT|NOFRAME, $0-60
	MOVBU ·useCRC(SB), R0
	CBZ   R0, plain
	MOVWU crc+0(FP), R0
	MOVD  dst_base+8(FP), R3
	MOVD  src_base+32(FP), R1
	MOVD  src_len+40(FP), R2
	MVNW  R0, R0

blocks:
	CMP    $16, R2
	BLO    eight
	LDP.P  16(R1), (R4, R5)
	STP.P  (R4, R5), 16(R3)
	CRC32X R4, R0
	CRC32X R5, R0
	SUB    $16, R2
	B      blocks

eight:
	TBZ    $3, R2, four
	MOVD.P 8(R1), R4
	MOVD.P R4, 8(R3)
	CRC32X R4, R0

four:
	TBZ     $2, R2, two
	MOVWU.P 4(R1), R4
	MOVW.P  R4, 4(R3)
	CRC32W  R4, R0

two:
	TBZ     $1, R2, one
	MOVHU.P 2(R1), R4
	MOVH.P  R4, 2(R3)
	CRC32H  R4, R0

one:
	TBZ    $0, R2, done
	MOVBU  (R1), R4
	MOVB   R4, (R3)
	CRC32B R4, R0

done:
	MVNW R0, R0
	MOVW R0, ret+56(FP)
	RET

plain:
	B ·copyChecksumPlain(SB)
