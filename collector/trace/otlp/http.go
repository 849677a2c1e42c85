package otlp

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"servescope/collector/trace/pyjson"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
	// bodyTimeout keeps a stalled sender from holding one of the export slots.
	bodyTimeout = 30 * time.Second
)

var errTooLarge = fmt.Errorf("the export is larger than the limit of %d MiB, unpacked", maxRequestBytes>>20)

// ServeHTTP takes an export as protobuf or JSON, plain or gzipped.
func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	address := hostOf(request.RemoteAddr)
	media, _, _ := mime.ParseMediaType(request.Header.Get("Content-Type"))
	marshalStatus, marshal := proto.Marshal, ptraceotlp.ExportResponse.MarshalProto
	w.Header().Set("Content-Type", protobufType)
	if media == jsonType {
		marshalStatus, marshal = protojson.Marshal, ptraceotlp.ExportResponse.MarshalJSON
		w.Header().Set("Content-Type", jsonType)
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // not every writer has deadlines

	var body []byte
	response, code, err := r.exportHTTP(request, address, media)
	if err != nil {
		r.recordRejection(address, err.Error())
		body, _ = marshalStatus(status.New(codes.Unknown, err.Error()).Proto()) // the HTTP status is enough if this fails
	} else {
		body, _ = marshal(response)
	}
	if code == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", strconv.Itoa(int(retryAfter.Seconds())))
	}
	w.WriteHeader(code)
	_, _ = w.Write(body) // a sender that has gone will retry, and a repeat is harmless
}

// NoteRefusal records an export that was turned away before it reached the Receiver.
func (r *Receiver) NoteRefusal(request *http.Request, why string) {
	r.recordRejection(hostOf(request.RemoteAddr), why)
}

func (r *Receiver) exportHTTP(request *http.Request, address, media string) (response ptraceotlp.ExportResponse, code int, err error) {
	encoding := request.Header.Get("Content-Encoding")
	switch {
	case !r.allow(request.Header.Get("Authorization")):
		return response, http.StatusUnauthorized, errToken
	case media != protobufType && media != jsonType:
		return response, http.StatusUnsupportedMediaType, fmt.Errorf("the content type must be %s or %s", protobufType, jsonType)
	case encoding != "" && encoding != "identity" && encoding != "gzip":
		return response, http.StatusUnsupportedMediaType, errors.New("the only compression is gzip")
	case request.ContentLength > maxRequestBytes:
		return response, http.StatusRequestEntityTooLarge, errTooLarge
	case !r.acquireSlot():
		return response, http.StatusServiceUnavailable, errBusy
	}
	defer r.releaseSlot()
	export, err := decode(request.Body, request.ContentLength, encoding == "gzip", media)
	if errors.Is(err, errTooLarge) {
		return response, http.StatusRequestEntityTooLarge, err
	} else if err != nil {
		return response, http.StatusBadRequest, fmt.Errorf("not an OTLP trace export: %.200s", err.Error())
	}
	if response, err = r.accept(request.Context(), address, export.Traces()); err != nil {
		return response, http.StatusServiceUnavailable, err
	}
	return response, http.StatusOK, nil
}

func decode(r io.Reader, length int64, gzipped bool, media string) (export ptraceotlp.ExportRequest, err error) {
	export = ptraceotlp.NewExportRequest()
	if gzipped {
		if r, err = gzip.NewReader(r); err != nil {
			return export, err
		}
	}
	const trustedLength = 1 << 20
	buffer := bytes.NewBuffer(make([]byte, 0, min(length, trustedLength)+bytes.MinRead))
	_, err = buffer.ReadFrom(io.LimitReader(r, maxRequestBytes+1))
	body := buffer.Bytes()
	switch {
	case err != nil:
		return export, err
	case len(body) > maxRequestBytes:
		return export, errTooLarge
	case media == protobufType:
		return export, export.UnmarshalProto(body)
	}
	if body, err = pyjson.NewDecoder(bytes.NewReader(body)).ReadValue(); err != nil { // for its limit on nesting
		return export, pyjson.Explain(err)
	}
	traces, err := unmarshalJSON(body)
	return ptraceotlp.NewExportRequestFromTraces(traces), err
}
