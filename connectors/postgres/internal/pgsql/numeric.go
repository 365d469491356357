package pgsql

// NumericDigits unpacks the type modifier of a numeric that declares them. After
// a header of 4, it has the precision in its high half and a signed scale in its low 11 bits.
func NumericDigits(modifier int32) (precision, scale int) {
	packed := int(modifier - 4)
	return packed >> 16, (packed&0x7ff ^ 0x400) - 0x400
}
