package fleet_test

import (
	"slices"
	"testing"

	"servescope/collector/fleet"
)

func withGPUs(models ...string) fleet.Machine {
	gpus := fleet.Inventory[fleet.GPU]{Known: true}
	for _, model := range models {
		gpus.Devices = append(gpus.Devices, fleet.GPU{Model: model})
	}
	return fleet.Machine{GPUs: gpus}
}

func withNICs(nics ...fleet.NIC) fleet.Machine {
	return fleet.Machine{NICs: fleet.Inventory[fleet.NIC]{Known: true, Devices: nics}}
}

func eightH100s() fleet.Machine {
	return withGPUs(slices.Repeat([]string{"NVIDIA H100 80GB HBM3"}, 8)...)
}

func TestBadgeShortensGPUNames(t *testing.T) {
	for name, want := range map[string]string{
		"NVIDIA A800-SXM4-80GB":                        "A800",
		"NVIDIA A100 80GB PCIe":                        "A100",
		"NVIDIA H100 80GB HBM3":                        "H100",
		"NVIDIA H100 80GB HBM3 MIG 1g.10gb":            "H100 MIG 1g.10gb",
		"NVIDIA H20-3e":                                "H20",
		"NVIDIA H200 NVL":                              "H200",
		"NVIDIA GH200 480GB":                           "GH200",
		"NVIDIA GH200 144G HBM3e":                      "GH200",
		"NVIDIA B200":                                  "B200",
		"NVIDIA GB10":                                  "GB10",
		"NVIDIA L40S":                                  "L40S",
		"NVIDIA A10G":                                  "A10G",
		"Tesla T4":                                     "T4",
		"Tesla V100-PCIE-32GB":                         "V100",
		"NVIDIA GeForce RTX 4090":                      "RTX 4090",
		"NVIDIA GeForce RTX 4090 D":                    "RTX 4090 D",
		"NVIDIA RTX 6000 Ada Generation":               "RTX 6000 Ada",
		"NVIDIA RTX PRO 6000 Blackwell Server Edition": "RTX PRO 6000",
		"  昇腾   910B-x ":                               "昇腾 910B-x",
		"NVIDIA":                                       "NVIDIA",
		" ":                                            "unknown",
	} {
		if got := withGPUs(name).Badges().GPU; got != "1×"+want {
			t.Errorf("%q gives %q, want 1×%s", name, got, want)
		}
	}
}

func TestBadgeShortensCPUNames(t *testing.T) {
	for name, want := range map[string]string{
		"AMD EPYC 7763 64-Core Processor":               "EPYC 7763",
		"AMD EPYC 7R13 Processor":                       "EPYC 7R13",
		"AMD EPYC":                                      "EPYC",
		"Intel(R) Xeon(R) Platinum 8358P CPU @ 2.60GHz": "Xeon 8358P",
		"INTEL(R) XEON(R) PLATINUM 8558":                "Xeon 8558",
		"Intel(R) Xeon(R) CPU E5-2698 v4 @ 2.20GHz":     "Xeon E5-2698 v4",
		"Intel(R) Xeon(R) CPU @ 2.20GHz":                "Xeon",
		"13th Gen Intel(R) Core(TM) i9-13900K":          "Core i9-13900K",
		"AMD Ryzen 7 5800H with Radeon Graphics":        "Ryzen 7 5800H",
		"NVIDIA Grace":                                  "Grace",
		"Arm Neoverse V2":                               "Neoverse V2",
		"Kunpeng-920":                                   "Kunpeng-920",
		"":                                              "",
	} {
		if got := (fleet.Machine{CPU: fleet.CPU{Model: name}}).Badges().CPU; got != want {
			t.Errorf("%q gives %q, want %q", name, got, want)
		}
	}
}

func TestBadgeShortensNICNames(t *testing.T) {
	for name, want := range map[string]string{
		"MT28908 Family [ConnectX-6]":                                   "ConnectX-6",
		"MT2892 Family [ConnectX-6 Dx]":                                 "ConnectX-6 Dx",
		"MT2910 Family [ConnectX-7]":                                    "ConnectX-7",
		"MT28800 Family [ConnectX-5 Virtual Function]":                  "ConnectX-5 VF",
		"ConnectX Family mlx5Gen Virtual Function":                      "ConnectX VF",
		"MT43244 BlueField-3 integrated ConnectX-7 network controller":  "BlueField-3",
		"Ethernet Controller E810-C for QSFP":                           "E810-C",
		"Intel Corporation Ethernet Controller E810-XXV for SFP":        "E810-XXV",
		"I350 Gigabit Network Connection":                               "I350",
		"BCM57508 NetXtreme-E 10Gb/25Gb/40Gb/50Gb/100Gb/200Gb Ethernet": "BCM57508",
		"Ethernet Connection (4) I219-LM":                               "I219-LM",
		"RTL8111/8168/8411 PCI Express Gigabit Ethernet Controller":     "RTL8111/8168/8411",
		"Elastic Fabric Adapter (EFA)":                                  "EFA",
		"Virtio 1.0 network device":                                     "virtio",
		"Ethernet Controller":                                           "Ethernet Controller",
	} {
		if got := withNICs(fleet.NIC{Model: name}).Badges().NIC; got != "1×"+want {
			t.Errorf("%q gives %q, want 1×%s", name, got, want)
		}
	}
}

func TestBadgesCountCards(t *testing.T) {
	oneLost := eightH100s()
	oneLost.GPUs.Devices[3].Lost = true
	dualPort := fleet.NIC{Model: "MT28908 Family [ConnectX-6]", Driver: "mlx5_core", Ports: make([]fleet.Port, 2)}
	bare := fleet.NIC{Ports: []fleet.Port{{Interface: "eth0"}}}

	for name, tc := range map[string]struct {
		machine fleet.Machine
		want    fleet.Badges
	}{
		"unknown":  {fleet.Machine{}, fleet.Badges{}},
		"no GPU":   {withGPUs(), fleet.Badges{GPU: "none"}},
		"no NIC":   {withNICs(), fleet.Badges{NIC: "none"}},
		"lost GPU": {oneLost, fleet.Badges{GPU: "8×H100 (7 of 8, 1 lost)"}},
		"mixed GPUs": {
			withGPUs("NVIDIA GeForce RTX 3090", "NVIDIA A100 80GB PCIe", "NVIDIA L40S", "NVIDIA A100-SXM4-40GB"),
			fleet.Badges{GPU: "2×A100 + 1×L40S + 1×RTX 3090"},
		},
		"cards, not ports":    {withNICs(dualPort, dualPort), fleet.Badges{NIC: "2×ConnectX-6"}},
		"driver only":         {withNICs(fleet.NIC{Driver: "bnxt_en"}), fleet.Badges{NIC: "1×bnxt_en"}},
		"interface name only": {withNICs(bare, bare), fleet.Badges{}},
		"one NIC unnamed":     {withNICs(bare, dualPort), fleet.Badges{NIC: "1×ConnectX-6 + 1×unknown"}},
	} {
		if got := tc.machine.Badges(); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func BenchmarkBadges(b *testing.B) {
	machine := eightH100s()
	machine.CPU.Model = "Intel(R) Xeon(R) Platinum 8358P CPU @ 2.60GHz"
	machine.NICs = withNICs(slices.Repeat([]fleet.NIC{{Model: "MT2910 Family [ConnectX-7]"}}, 8)...).NICs
	b.ReportAllocs()
	for b.Loop() {
		machine.Badges()
	}
}
