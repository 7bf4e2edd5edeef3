package analysis_test

import (
	"fmt"

	"spladecar/compare/analysis"
)

func ExampleAnalyzer_Terms() {
	fmt.Println(analysis.Standard.Terms("The U.S. team's 3.5 wins, e-mailed."))
	fmt.Println(analysis.English.Terms("The U.S. team's 3.5 wins, e-mailed."))
	fmt.Println(analysis.Spanish.Terms("Los ataques al corazón"))
	// Output:
	// [the u.s team's 3.5 wins e mailed]
	// [u. team 3.5 win e mail]
	// [ataqu corazon]
}
