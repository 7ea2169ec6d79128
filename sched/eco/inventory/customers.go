package inventory

import (
	"io"
	"strings"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/eco"
)

const (
	maxUtilitySteps = 32
	maxPrice        = 1e12 // leaves room for any currency, and keeps income finite
)

// ReadCustomersFile calls ReadCustomers on a file.
func ReadCustomersFile(path string) ([]*eco.Customer, error) { return input.File(path, ReadCustomers) }

// ReadCustomers reads a table with a row per customer class and utility step, at
// most 32 to a class: customer, price (per vCPU-hour), depreciation and utility.
// A class that is never cut has one row, with depreciation 0 and utility 1.
func ReadCustomers(r io.Reader) ([]*eco.Customer, error) {
	t, err := openTable(r, "customer|class", "price", "depreciation", "utility")
	if err != nil {
		return nil, err
	}
	name, price, depreciation, utility := t.Column("customer|class"), t.Column("price"), t.Column("depreciation"), t.Column("utility")
	type draft struct {
		position int
		price    float64
		steps    []eco.UtilityStep
	}
	drafts := map[string]*draft{}
	var customers []*eco.Customer
	for t.Next() {
		d := drafts[strings.ToLower(t.String(name))]
		if d == nil {
			d = &draft{position: len(customers), price: t.Float(price)}
			drafts[strings.ToLower(t.String(name))], customers = d, append(customers, nil)
		}
		if d.price > maxPrice {
			t.Failf("price: %g is too large to be one", d.price)
		}
		if t.Float(price) != d.price {
			t.Failf("price: %.40q has the price %g on an earlier line", t.String(name), d.price)
		}
		if step := (eco.UtilityStep{Depreciation: t.Float(depreciation), Utility: t.Float(utility)}); step != (eco.UtilityStep{Utility: 1}) {
			d.steps = append(d.steps, step)
		}
		if t.String(name) == "" || len(d.steps) > maxUtilitySteps {
			t.Failf("a customer needs a name and at most %d steps", maxUtilitySteps)
		}
		if customers[d.position], err = eco.NewCustomer(t.String(name), d.price, d.steps...); err != nil {
			t.Failf("%w", err)
		}
	}
	if err := t.Err(); err != nil {
		return nil, err
	}
	if len(customers) == 0 {
		return nil, errNoRows
	}
	return customers, nil
}
