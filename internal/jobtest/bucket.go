package jobtest

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"

	"gocloud.dev/blob"
	"gocloud.dev/blob/driver"
	"gocloud.dev/blob/fileblob"
	"gocloud.dev/gcerrors"
)

func init() { blob.DefaultURLMux().RegisterBucket("faulty", opener{}) }

// FaultyBucket returns the URL of a bucket in dir, and a switch that makes it
// fail in every process. A write under way then fails too, after it has taken effect.
func FaultyBucket(dir string) (bucketURL string, setDown func(bool) error) {
	return (&url.URL{Scheme: "faulty", Path: dir}).String(), func(down bool) error {
		if down {
			return os.WriteFile(dir+".down", nil, 0o600)
		}
		return os.RemoveAll(dir + ".down")
	}
}

var errDown = errors.New("the bucket is down")

type opener struct{}

func (opener) OpenBucketURL(_ context.Context, u *url.URL) (*blob.Bucket, error) {
	folder, err := fileblob.OpenBucket(u.Path, &fileblob.Options{CreateDir: true, NoTempDir: true, Metadata: fileblob.MetadataDontWrite})
	if err != nil {
		return nil, err
	}
	return blob.NewBucket(&faulty{folder: folder, marker: u.Path + ".down"}), nil
}

// faulty has the methods that Tenure calls.
type faulty struct {
	driver.Bucket
	folder *blob.Bucket
	marker string
}

func (f *faulty) check() error {
	if _, err := os.Stat(f.marker); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errDown
}

func (f *faulty) ErrorCode(err error) gcerrors.ErrorCode { return gcerrors.Code(err) }
func (f *faulty) Close() error                           { return f.folder.Close() }

func (f *faulty) Attributes(ctx context.Context, key string) (*driver.Attributes, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	attributes, err := f.folder.Attributes(ctx, key)
	if err != nil {
		return nil, err
	}
	return &driver.Attributes{Size: attributes.Size, ModTime: attributes.ModTime}, nil
}

func (f *faulty) Delete(ctx context.Context, key string, _ *driver.DeleteOptions) error {
	if err := f.check(); err != nil {
		return err
	}
	return f.folder.Delete(ctx, key)
}

func (f *faulty) ListPaged(ctx context.Context, opts *driver.ListOptions) (*driver.ListPage, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	token := opts.PageToken
	if len(token) == 0 {
		token = blob.FirstPageToken
	}
	objects, next, err := f.folder.ListPage(ctx, token, max(opts.PageSize, 1000), &blob.ListOptions{Prefix: opts.Prefix, Delimiter: opts.Delimiter})
	page := &driver.ListPage{NextPageToken: next}
	for _, object := range objects {
		page.Objects = append(page.Objects, &driver.ListObject{Key: object.Key, Size: object.Size, ModTime: object.ModTime, IsDir: object.IsDir})
	}
	return page, err
}

func (f *faulty) NewRangeReader(ctx context.Context, key string, offset, length int64, _ *driver.ReaderOptions) (driver.Reader, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	r, err := f.folder.NewRangeReader(ctx, key, offset, length, nil)
	if err != nil {
		return nil, err
	}
	return reader{r}, nil
}

type reader struct{ *blob.Reader }

func (r reader) Attributes() *driver.ReaderAttributes {
	return &driver.ReaderAttributes{Size: r.Size(), ModTime: r.ModTime()}
}

func (f *faulty) NewTypedWriter(ctx context.Context, key, contentType string, _ *driver.WriterOptions) (driver.Writer, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	w, err := f.folder.NewWriter(ctx, key, &blob.WriterOptions{ContentType: contentType})
	if err != nil {
		return nil, err
	}
	return writer{w, f}, nil
}

type writer struct {
	*blob.Writer
	bucket *faulty
}

func (w writer) Close() error { return errors.Join(w.Writer.Close(), w.bucket.check()) }
