package spot

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/tenure/tenure/internal/format"
)

const (
	modelFormat   = 1
	maxModelBytes = 1 << 30
)

// A savedModel holds what a Model was told and nothing derived from it, so a
// later release can draw its own conclusions from the same records.
type savedModel struct {
	Format  int           `json:"format"`
	Markets []savedMarket `json:"markets"`
}

type savedMarket struct {
	History
	Rate InterruptionRate `json:"rate,omitzero"`
}

// Save writes everything that the model has been told, as JSON.
func (m *Model) Save(w io.Writer) error {
	m.mu.Lock()
	markets := slices.Collect(maps.Keys(m.markets))
	m.mu.Unlock()
	slices.SortFunc(markets, func(a, b Market) int { return cmp.Compare(a.String(), b.String()) })
	saved := savedModel{Format: modelFormat}
	for _, market := range markets {
		mm := m.lock(market)
		h := mm.history
		h.Lifetimes = slices.Clone(h.Lifetimes) // the other series only grow
		saved.Markets = append(saved.Markets, savedMarket{h, mm.rate})
		mm.mu.Unlock()
	}
	return json.NewEncoder(w).Encode(saved)
}

// LoadModel reads what Save wrote, up to 1 GiB. Options are not saved.
func LoadModel(r io.Reader, opts ModelOptions) (*Model, error) {
	m, err := NewModel(opts)
	if err != nil {
		return nil, err
	}
	var saved savedModel
	limited := &io.LimitedReader{R: r, N: maxModelBytes}
	err = json.NewDecoder(limited).Decode(&saved)
	if limited.N == 0 {
		return nil, fmt.Errorf("%w: the saved model is larger than 1 GiB", ErrInvalid)
	}
	// A newer format may well not decode, and its number is the better explanation.
	if err == nil || saved.Format > modelFormat {
		err = format.Check("the saved model", saved.Format, modelFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	for _, market := range saved.Markets {
		if err := m.Observe(market.History); err != nil {
			return nil, err
		}
		m.Seed(market.Market, market.Rate)
	}
	return m, nil
}
